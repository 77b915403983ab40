//! `yukue stacks` lists the stacks of every region.

use admin::api::model::ListStacks;
use anyhow::Result;
use base::brief;
use cloudformation::StackStatus;

use crate::{
    client::Client,
    terminal::{RED, print_json, print_line, printable, styled, table},
};

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Options { json, client }: Options) -> Result<()> {
    let stacks = client.call_admin(&ListStacks {}).await?;
    if json {
        return Ok(print_json(&stacks)?);
    } else if stacks.is_empty() {
        return Ok(print_line("No stacks. Deploy one with `yukue deploy`, SAM, CDK or the Serverless Framework.")?);
    }
    let rows = stacks.iter().map(|StackStatus { name, region, status, reason, resources, left_out, changed_at }| {
        let status = if reason.is_some() { styled(RED, status) } else { status.clone() };
        let age = changed_at.map_or("-".into(), |at| format!("{} ago", brief(client.now().since(at))));
        format!("{name}\t{region}\t{status}\t{resources}\t{left_out}\t{age}")
    });
    table("STACK\tREGION\tSTATUS\tRESOURCES\tLEFT OUT\tCHANGED", rows)?;
    for (name, reason) in stacks.iter().filter_map(|stack| Some((&stack.name, stack.reason.as_ref()?))) {
        print_line(format!("\n{name}: {}", printable(reason)))?;
    }
    Ok(())
}
