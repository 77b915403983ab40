//! The flags of `yukue serve`.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, ensure};
use base::Account;
use clap::builder::BoolishValueParser;
use queue::{Anomalies, Simulation};
use server::Tls;
use service::PublicUrl;
use tempfile::TempDir;

use crate::{data_dir::DataDir, project::StackOptions};

#[derive(clap::Args)]
#[command(
    after_help = "The root key is YUKUE_ACCESS_KEY_ID and YUKUE_SECRET_ACCESS_KEY, or else generated at first start."
)]
pub struct Options {
    /// The address for everything. Port 0 takes a free one.
    #[arg(long, env = "YUKUE_LISTEN", default_value = "127.0.0.1:9324", value_name = "ADDRESS", value_parser = address)]
    pub(super) listen: SocketAddr,
    #[command(flatten)]
    pub(super) data_dir: DataDir,
    /// Accept any key or none. Data is as durable as without it.
    #[arg(long, env = "YUKUE_DEV", value_parser = BoolishValueParser::new())]
    pub(super) dev: bool,
    /// With --dev: keep the data in a temporary folder, which is deleted at the end.
    #[arg(long, env = "YUKUE_EPHEMERAL", value_parser = BoolishValueParser::new(), conflicts_with_all = ["path", "store"])]
    pub(super) ephemeral: bool,
    /// With --dev: show real SQS's rough edges. All, or some of short-polls, duplicates, reordering, lag, cooldowns and quotas.
    #[arg(long, env = "YUKUE_SIMULATE", value_name = "LIST", num_args = 0..=1, default_missing_value = "all")]
    simulate: Option<Anomalies>,
    /// With --dev: makes the same calls meet the same anomalies. By default it is random.
    #[arg(long, env = "YUKUE_SEED", value_name = "N")]
    seed: Option<u64>,
    /// Deploy this template or cdk.out folder at the start. With --dev, also whenever it or its code is saved.
    #[arg(long, env = "YUKUE_TEMPLATE", value_name = "FILE")]
    pub(super) template: Option<PathBuf>,
    #[command(flatten)]
    pub(super) stack_options: StackOptions,
    /// The base of queue URLs. By default they follow each request's Host.
    #[arg(long, env = "YUKUE_PUBLIC_URL", value_name = "URL")]
    pub(super) public_url: Option<PublicUrl>,
    /// The region of requests that name none.
    #[arg(long, env = "YUKUE_REGION", default_value = "us-east-1", value_parser = region)]
    pub(super) region: String,
    /// The account in ARNs and queue URLs.
    #[arg(long, env = "YUKUE_ACCOUNT_ID", default_value = "000000000000", value_name = "ID")]
    pub(super) account_id: Account,
    /// Serve HTTPS with this PEM certificate chain. It is read again when it changes.
    #[arg(long, env = "YUKUE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key.
    #[arg(long, env = "YUKUE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Pass the calls of a service that yukue lacks, such as dynamodb or kinesis, to this server. Can be repeated.
    #[arg(
        long = "service",
        env = "YUKUE_SERVICE",
        value_name = "NAME=URL",
        value_delimiter = ',',
        hide_env_values = true
    )]
    pub(super) services: Vec<String>,
    #[command(flatten)]
    pub(super) functions: super::functions::FunctionOptions,
    #[command(flatten)]
    pub(super) cluster: super::storage::ClusterOptions,
}

impl Options {
    pub(super) fn simulation(&self) -> Result<Option<Simulation>> {
        let anomalies = self.simulate.unwrap_or_default();
        ensure!(
            self.dev || anomalies == Anomalies::default(),
            "--simulate repeats and withholds messages, so it needs --dev"
        );
        ensure!(self.dev || self.seed.is_none(), "--seed is for simulated anomalies, so it needs --dev");
        Ok(self.dev.then(|| Simulation { seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()), anomalies }))
    }

    /// With `--ephemeral`, makes a temporary folder and puts the data directory in it.
    pub(super) fn take_temporary_folder(&mut self) -> Result<Option<TempDir>> {
        ensure!(self.dev || !self.ephemeral, "--ephemeral deletes all data at the end, so it needs --dev");
        let folder = self.ephemeral.then(|| TempDir::with_prefix("yukue-")).transpose();
        let folder = folder.context("cannot make a temporary folder")?;
        // The data directory is a subfolder, since only a folder that the store creates is closed to other users.
        folder.iter().for_each(|folder| self.data_dir.path = folder.path().join("data"));
        Ok(folder)
    }

    pub(super) fn tls(&self) -> Result<Option<Tls>> {
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        files.map(|(chain, key)| Tls::load(chain, key).map_err(|why| anyhow!(why))).transpose()
    }

    /// Returns the paths that no function may reach.
    pub(super) fn secrets(&self) -> Vec<PathBuf> {
        [&self.data_dir.path].into_iter().chain(&self.tls_cert).chain(&self.tls_key).cloned().collect()
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("expected HOST:PORT, such as 127.0.0.1:9324")
}

fn region(text: &str) -> Result<String, &'static str> {
    base::is_region(text).then(|| text.into()).ok_or("expected a name such as us-east-1")
}
