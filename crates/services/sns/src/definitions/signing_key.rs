//! The server's key for signing notifications, and its certificate.

use std::error::Error;

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rsa::{
    Generate, PrivateKey,
    pkcs8::{DecodePrivateKey, EncodePrivateKey},
};
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

/// Some verifiers check that a certificate's path has AWS's form.
pub const CERTIFICATE_PATH_PREFIX: &str = "/SimpleNotificationService-";
const PEM_LINE_BYTES: usize = 48;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// It has no `Debug`, so that no log can show it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SigningKey {
    /// This is PKCS #8 in base64.
    private_key: String,
    /// This is PEM.
    pub certificate: String,
}

#[derive(Clone, Copy)]
pub enum SignatureVersion {
    Sha1,
    Sha256,
}

/// The members of an envelope that let its receiver verify it.
pub struct Signature {
    pub version: SignatureVersion,
    pub base64: String,
    pub certificate_path: String,
}

impl SigningKey {
    /// This takes up to a few seconds.
    pub fn generate() -> Result<Self> {
        let private_key = PrivateKey::try_generate()?.to_pkcs8_der()?;
        let mut subject = CertificateParams::default();
        subject.distinguished_name = DistinguishedName::new();
        subject.distinguished_name.push(DnType::CommonName, "yukue SNS");
        let certificate = subject.self_signed(&KeyPair::try_from(private_key.as_bytes())?)?;
        let lines = Vec::from_iter(certificate.der().chunks(PEM_LINE_BYTES).map(|line| STANDARD.encode(line)));
        Ok(Self {
            private_key: STANDARD.encode(private_key.as_bytes()),
            certificate: format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n")),
        })
    }

    pub fn private_key(&self) -> Result<PrivateKey> {
        Ok(PrivateKey::from_pkcs8_der(&STANDARD.decode(&self.private_key)?)?)
    }

    /// The path follows from the certificate, so a verifier may cache by it.
    pub fn certificate_path(&self) -> String {
        format!("{CERTIFICATE_PATH_PREFIX}{}.pem", hex::encode(&Sha256::digest(&self.certificate)[..16]))
    }
}

impl SignatureVersion {
    pub fn number(self) -> &'static str {
        match self {
            Self::Sha1 => "1",
            Self::Sha256 => "2",
        }
    }

    /// Returns the signature in base64.
    pub fn sign(self, key: &PrivateKey, text: &str) -> Result<String> {
        Ok(STANDARD.encode(match self {
            Self::Sha1 => key.pkcs1v15_sign::<Sha1>(text.as_bytes())?,
            Self::Sha256 => key.pkcs1v15_sign::<Sha256>(text.as_bytes())?,
        }))
    }
}
