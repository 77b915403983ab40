//! Signs what webhooks get. The key is made when it is first needed, and all work with it is done off the event loop.

use std::{error::Error, io, sync::Arc};

use cluster::{Node, Table};
use rsa::PrivateKey;
use tokio::sync::{OnceCell, Semaphore};

use crate::{
    Sns,
    definitions::{Signature, SignatureVersion, SigningKey},
};

/// The table has only this row.
const ROW: &str = "sns";

pub struct Signer {
    keys: Table<SigningKey>,
    /// This has the key, and the path of its certificate.
    loaded: OnceCell<(Arc<PrivateKey>, String)>,
    /// Signing takes at most half of the cores, however many webhooks wait.
    cores: Semaphore,
}

async fn in_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Box<dyn Error + Send + Sync>> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(io::Error::other)
}

impl Signer {
    pub fn open(node: &Node) -> base::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Ok(Self { keys: Table::open(node, "signing-keys")?, loaded: OnceCell::new(), cores: Semaphore::new(cores) })
    }

    pub async fn sign(&self, version: SignatureVersion, text: String) -> io::Result<Signature> {
        let (key, certificate_path) = self.loaded.get_or_try_init(|| self.load()).await?.clone();
        let _core = self.cores.acquire().await;
        Ok(Signature { version, base64: in_thread(move || version.sign(&key, &text)).await?, certificate_path })
    }

    /// A key is durable before anything is signed with it.
    async fn load(&self) -> io::Result<(Arc<PrivateKey>, String)> {
        let stored = match self.keys.get(ROW) {
            Some(stored) => SigningKey::clone(&stored),
            None => {
                let new = in_thread(SigningKey::generate).await?;
                let store = self.keys.update(ROW, |row| Ok::<_, base::Error>(row.get_or_insert(new).clone()));
                store.await.map_err(|error| io::Error::other(error.to_string()))?
            }
        };
        in_thread(move || Ok((stored.private_key()?.into(), stored.certificate_path()))).await
    }
}

impl Sns {
    pub(crate) fn certificate_at(&self, path: &str) -> Option<String> {
        self.signer.keys.get(ROW).filter(|key| key.certificate_path() == path).map(|key| key.certificate.clone())
    }
}
