//! The AWS-managed policies. `aws_managed.txt` lists them.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use base::Timestamp;
use policy::{Kind, Policy, shorthand};
use serde_json::json;

use super::Managed;

const POLICIES: &str = include_str!("aws_managed.txt");

/// Returns the policies by name.
pub fn all() -> &'static BTreeMap<String, Arc<Managed>> {
    static ALL: LazyLock<BTreeMap<String, Arc<Managed>>> =
        LazyLock::new(|| shorthand::entries(POLICIES).map(managed).map(|it| (it.name.clone(), it.into())).collect());
    &ALL
}

fn managed((full_name, words): (&str, Vec<&str>)) -> Managed {
    let (path, name) = full_name.split_at(full_name.rfind('/').map_or(0, |at| at + 1));
    let statements = shorthand::statements(&words, |word| vec![word.into()]);
    let policy =
        Policy::parse(&json!({ "Version": "2012-10-17", "Statement": statements }).to_string(), Kind::Identity);
    Managed {
        name: name.into(),
        path: path.into(),
        id: format!("YKPA{}", name.to_ascii_uppercase()),
        is_by_aws: true,
        description: None,
        created_at: Timestamp(0),
        tags: BTreeMap::new(),
        versions: [(1, (policy.expect("these are valid"), Timestamp(0)))].into(),
        default_version: 1,
        last_version: 1,
    }
}
