//! Passes for the console: a link that signs in once, and the session that it starts. Each says what it is for and
//! until when, under a key that is made at each start. So a restart ends them all, and none that was spent returns.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::{Access, Caller, Principal, sigv4::hmac};

#[derive(Clone, Copy, Debug)]
pub enum Pass {
    Link,
    Session,
}

impl Pass {
    pub fn lifetime(self) -> Duration {
        Duration::from_secs(match self {
            Self::Link => 5 * 60,
            Self::Session => 12 * 60 * 60,
        })
    }
}

pub struct Passes {
    key: [u8; 32],
    /// Until they expire.
    spent: Mutex<HashMap<String, i64>>,
}

impl Default for Passes {
    fn default() -> Self {
        let mut key = [0; 32];
        getrandom::fill(&mut key).expect("the system has a source of randomness");
        Self { key, spent: Mutex::default() }
    }
}

impl Passes {
    fn signature(&self, purpose: &str, text: &str) -> String {
        hex::encode(&hmac(&self.key, format!("{purpose} {text}").as_bytes())[..20])
    }

    /// When it expires, if it is valid now.
    fn check(&self, kind: Pass, pass: &str) -> Option<i64> {
        let (text, signature) = pass.rsplit_once('.')?;
        let expires = text.split('.').next()?.parse().ok().filter(|&expires| Timestamp::now().as_second() < expires)?;
        same(signature, &self.signature(&format!("{kind:?}"), text)).then_some(expires)
    }
}

fn same(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

impl Access {
    /// `None` unless the caller has the root key.
    pub fn issue_pass(&self, caller: &Caller, kind: Pass) -> Option<String> {
        let text = format!("{}.{:x}", (Timestamp::now() + kind.lifetime()).as_second(), getrandom::u64().ok()?);
        caller.is_root().then(|| format!("{text}.{}", self.passes.signature(&format!("{kind:?}"), &text)))
    }

    pub fn holder_of(&self, kind: Pass, pass: &str) -> Option<Caller> {
        self.passes
            .check(kind, pass)
            .filter(|_| !self.passes.spent.lock().contains_key(pass))
            .map(|_| Caller::new(Principal::Root))
    }

    /// Like [`Self::holder_of`], and makes the pass worthless.
    pub fn spend_pass(&self, kind: Pass, pass: &str) -> Option<Caller> {
        let (expires, mut spent) = (self.passes.check(kind, pass)?, self.passes.spent.lock());
        spent.retain(|_, expires| Timestamp::now().as_second() < *expires);
        spent.insert(pass.into(), expires).is_none().then(|| Caller::new(Principal::Root))
    }

    pub fn holder_of_key(&self, key_id: &str, secret: &str) -> Option<Caller> {
        (same(key_id, &self.root.key_id) & same(secret, &self.root.secret)).then(|| Caller::new(Principal::Root))
    }

    /// What a form must carry to show that it came from one of our pages in this session.
    pub fn form_token(&self, session: &str) -> String {
        self.passes.signature("form", session)
    }

    pub fn is_form_token(&self, session: &str, token: &str) -> bool {
        same(token, &self.form_token(session))
    }
}
