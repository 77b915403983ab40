//! Temporary credentials. The token says who and until when; the key id and the secret are derived from the token.
//! So nothing is stored, and a token that was altered goes with no key that anyone knows.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;

use crate::{Credentials, Principal, Rejection, sigv4::hmac};

pub struct Sessions {
    secret: [u8; 32],
}

impl Sessions {
    pub fn new(secret: [u8; 32]) -> Self {
        Self { secret }
    }

    pub fn issue(&self, role: &str, name: &str, expires: Timestamp) -> Credentials {
        let token = STANDARD.encode(serde_json::json!([role, name, expires.as_second()]).to_string());
        let (key_id, secret) = self.key_for(&token);
        Credentials { key_id, secret, token: Some(token) }
    }

    /// Whose key it is, and its secret.
    pub fn open(&self, key_id: &str, token: &str, now: Timestamp) -> Result<(Principal, String), Rejection> {
        let (true_id, secret) = self.key_for(token);
        let json = STANDARD.decode(token).ok().filter(|_| key_id == true_id).ok_or(Rejection::UnknownKey)?;
        let (role, name, expires): (_, _, i64) = serde_json::from_slice(&json).map_err(|_| Rejection::UnknownKey)?;
        if now.as_second() >= expires {
            Err(Rejection::ExpiredToken)
        } else {
            Ok((Principal::Session { role, name }, secret))
        }
    }

    fn key_for(&self, token: &str) -> (String, String) {
        let seed = hmac(&self.secret, token.as_bytes());
        (format!("YKSA{}", hex::encode_upper(&hmac(&seed, b"id")[..8])), STANDARD.encode(&hmac(&seed, b"secret")[..30]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_key_works_only_with_its_own_token_and_until_it_expires() {
        let (sessions, at) = (Sessions::new([7; 32]), |second| Timestamp::from_second(second).unwrap());
        let (key, longer) = (sessions.issue("role", "f", at(100)), sessions.issue("role", "f", at(200)));
        let open = |token: &Option<String>, now| sessions.open(&key.key_id, token.as_ref().unwrap(), at(now));
        let principal = Principal::Session { role: "role".into(), name: "f".into() };
        assert_eq!(open(&key.token, 99), Ok((principal, key.secret.clone())));
        assert_eq!(open(&key.token, 100), Err(Rejection::ExpiredToken));
        assert_eq!(open(&longer.token, 100), Err(Rejection::UnknownKey));
    }
}
