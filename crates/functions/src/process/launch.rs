//! Starts a handler's process, with the environment that it would have on AWS and nothing of the server's.

use std::{
    io::{self, PipeWriter},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::process::{Child, Command};

use super::{Host, endpoint::Endpoint, group::Group};
use crate::{
    code::Unpacked,
    definitions::{Language, Target},
    folder::Folder,
};

/// A process takes no new work after this long, so its credentials outlast the longest invocation.
pub const MAX_AGE: Duration = Duration::from_secs(60 * 60);
const CREDENTIALS_LAST: Duration = Duration::from_secs(2 * 60 * 60);

pub struct Process {
    pub group: Group,
    pub child: Child,
    pub endpoint: Endpoint,
    pub code: Unpacked,
}

/// An error's type and message.
pub type Trouble = (&'static str, String);

fn unknown(error: impl std::fmt::Display) -> Trouble {
    ("Runtime.Unknown", format!("The process could not be started: {error}"))
}

impl Host {
    pub(super) async fn launch(
        &self,
        target: &Target,
        stream: &str,
        scratch: Option<&Folder>,
        output: io::Result<PipeWriter>,
    ) -> Result<Process, Trouble> {
        let config = &target.version.config;
        let code = self.code.unpack(&target.version.code).await.map_err(unknown)?;
        let interpreter = self.interpreter(&config.runtime).await.map_err(|why| ("Runtime.InvalidEntrypoint", why))?;
        let program = interpreter.unwrap_or_else(|| code.path().join("bootstrap"));
        let arguments: Vec<PathBuf> = match config.runtime.language() {
            Language::Python(_) => vec!["-u".into(), self.code.runtime_dir().join("bootstrap.py")],
            Language::Node(_) => vec![self.code.runtime_dir().join("bootstrap.mjs")],
            Language::Provided => Vec::new(),
        };

        let (group, output) = (Group::new().map_err(unknown)?, output.map_err(unknown)?);
        let endpoint = Endpoint::open(group.id()).await.map_err(unknown)?;
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(code.path()).env_clear().envs(self.defaults(target, &program, code.path()));
        command.envs(scratch.map(|folder| ("TMPDIR", folder.path())));
        command.envs(&config.environment).envs(self.reserved(target, stream));
        command.env("LAMBDA_TASK_ROOT", code.path()).env("LAMBDA_RUNTIME_DIR", self.code.runtime_dir());
        command.env("AWS_LAMBDA_RUNTIME_API", endpoint.address.to_string());
        command.stdin(Stdio::null()).stdout(output.try_clone().map_err(unknown)?).stderr(output);
        let child = group.spawn(command).map_err(|error| {
            let hint = "A custom runtime needs an executable file `bootstrap` at the top of its zip. If it is a script, \
                        its first line must name a program of this host, and end in LF, not CRLF.";
            let hint = if config.runtime.language() == Language::Provided { hint } else { "" };
            ("Runtime.InvalidEntrypoint", format!("Couldn't run {}: {error}. {hint}", program.display()))
        })?;
        Ok(Process { group, child, endpoint, code })
    }

    /// What the function's own variables may replace.
    fn defaults(&self, target: &Target, program: &Path, code: &Path) -> Vec<(&'static str, String)> {
        let logging = &target.version.config.logging;
        let beside_program = program.parent().unwrap_or(program).display();
        let mut variables = vec![
            ("PATH", format!("{beside_program}:/usr/local/bin:/usr/bin:/bin")),
            // AWS has en_US.UTF-8, which a host may lack.
            ("LANG", "C.UTF-8".into()),
            ("LD_LIBRARY_PATH", format!("{0}:{0}/lib", code.display())),
            ("NODE_PATH", code.display().to_string()),
            ("TZ", ":UTC".into()),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            // An SDK must find neither the host user's AWS profiles nor a metadata service.
            ("AWS_CONFIG_FILE", "/dev/null".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ];
        variables.extend(logging.json.then(|| ("AWS_LAMBDA_LOG_FORMAT", "JSON".into())));
        variables.extend(logging.application_level.clone().map(|level| ("AWS_LAMBDA_LOG_LEVEL", level)));
        variables
    }

    fn reserved(&self, target: &Target, stream: &str) -> Vec<(&'static str, String)> {
        let (name, config) = (&target.name, &target.version.config);
        let key = self.access.issue(config.role_name(), &name.name, CREDENTIALS_LAST);
        let mut variables = vec![
            ("_HANDLER", config.handler.clone()),
            ("AWS_REGION", name.region.clone()),
            ("AWS_DEFAULT_REGION", name.region.clone()),
            ("AWS_LAMBDA_FUNCTION_NAME", name.name.clone()),
            ("AWS_LAMBDA_FUNCTION_VERSION", target.label.clone()),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", config.memory_mb.to_string()),
            ("AWS_LAMBDA_LOG_GROUP_NAME", config.logging.group.clone()),
            ("AWS_LAMBDA_LOG_STREAM_NAME", stream.into()),
            ("AWS_LAMBDA_INITIALIZATION_TYPE", "on-demand".into()),
            ("AWS_ACCESS_KEY_ID", key.key_id),
            ("AWS_SECRET_ACCESS_KEY", key.secret),
            ("AWS_SESSION_TOKEN", key.token.unwrap_or_default()),
        ];
        let managed = config.runtime.language() != Language::Provided;
        variables.extend(managed.then(|| ("AWS_EXECUTION_ENV", format!("AWS_Lambda_{}", config.runtime.name()))));
        variables
    }
}
