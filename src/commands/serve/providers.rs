//! The flag `--service`, which names the servers for the AWS services that yukue lacks.

use anyhow::{Context, Result, anyhow, ensure};
use external::{Provider, Providers};

use crate::{client::key_for_other_server, wiring::SERVICES};

pub fn providers(flags: &[String]) -> Result<Providers> {
    let mut all = Vec::<Provider>::new();
    for flag in flags {
        let (name, url) =
            flag.split_once('=').context("--service takes NAME=URL, such as dynamodb=http://127.0.0.1:5000")?;
        let is_name =
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
        ensure!(
            is_name,
            "--service takes the name that a signature has for the service, such as dynamodb, and not {name:?}"
        );
        ensure!(name != "dynamodbstreams", "the server for dynamodb provides its streams too, so pass only that");
        let mut own = SERVICES.iter().flat_map(|service| service.apis);
        ensure!(own.all(|api| api.signing_name != name), "yukue provides {name} itself, so --service can't name it");
        ensure!(all.iter().all(|other| other.service != name), "--service names {name} twice");
        let key = key_for_other_server(&name.to_ascii_uppercase().replace('-', "_"));
        all.push(Provider::new(name, url, key).map_err(|why| anyhow!("--service {name}: {why}"))?);
    }
    Ok(Providers(all))
}
