//! The flags that name a cluster's PostgreSQL databases.

use anyhow::{Result, anyhow, ensure};
use store::Address;

#[derive(clap::Args)]
pub struct Databases {
    /// The PostgreSQL database of a cluster. Repeat it to spread shards over several. The password comes from PGPASSWORD.
    #[arg(long, env = "YUKUE_STORE", hide_env_values = true, value_name = "postgres://…", value_delimiter = ' ')]
    store: Vec<String>,
    /// Acknowledge nothing that PostgreSQL has on fewer servers.
    #[arg(long, env = "YUKUE_COPIES", default_value = "2", value_name = "N", requires = "store", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub copies: u32,
}

impl Databases {
    /// None for one machine.
    pub fn addresses(&self) -> Result<Vec<Address>> {
        self.store.iter().map(|url| address(url)).collect()
    }
}

/// A store's refusal to open is a whole sentence.
pub fn in_its_own_words(error: store::StoreError) -> anyhow::Error {
    if let store::StoreError::Failed(why) = error { anyhow!(why) } else { error.into() }
}

fn address(url: &str) -> Result<Address> {
    let address: Address = url.parse().map_err(|why| anyhow!("--store: {why}"))?;
    if address.has_password() {
        ensure!(
            std::env::args_os().all(|argument| !argument.to_string_lossy().contains(url)),
            "--store holds a password, which every user and function on this machine could read. \
             Set PGPASSWORD, or put the URL in YUKUE_STORE"
        );
        return Ok(address);
    }
    Ok(std::env::var_os("PGPASSWORD")
        .iter()
        .fold(address, |it, password| it.with_password(password.as_encoded_bytes())))
}
