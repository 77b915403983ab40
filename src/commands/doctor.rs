use anyhow::{Result, ensure};
use doctor::{Finding, Severity};
use queue::history::counted;

use crate::{
    client::Client,
    terminal::{BOLD, DIM, RED, YELLOW, printable, say, say_json, styled},
};

#[derive(clap::Args)]
pub struct Options {
    /// Fail on warnings too.
    #[arg(long)]
    strict: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Options { strict, json, client }: Options) -> Result<()> {
    let findings: Vec<Finding> = client.ask("doctor", &Default::default()).await?;
    match (json, &findings[..]) {
        (true, _) => say_json(&findings)?,
        (false, []) => say("No traps found.")?,
        (false, all) => all.iter().try_for_each(|finding| print(finding, &client.region()))?,
    }
    let failing = findings.iter().filter(|finding| strict || finding.severity == Severity::Serious).count();
    ensure!(failing == 0, "found {}", counted(failing, if strict { "trap" } else { "serious trap" }));
    Ok(())
}

fn print(
    Finding { severity, queue, problem, consequence, fix, .. }: &Finding,
    own_region: &str,
) -> std::io::Result<()> {
    let label = if *severity == Severity::Serious { styled(RED, "serious") } else { styled(YELLOW, "warning") };
    let region =
        if queue.region() == own_region { String::new() } else { styled(DIM, format!(" [{}]", queue.region())) };
    let [problem, consequence, fix] = [problem, consequence, fix].map(|text| printable(text));
    say(format!("{label}  {}{region}\n         {consequence}\n         Fix: {fix}\n", styled(BOLD, problem)))
}
