//! STS: only `GetCallerIdentity`, with which tools check their key.

use serde_json::json;

use crate::{
    door::Call,
    protocol::{Dialect, Fault, Form, Protocol, Reply},
};

const DIALECT: Dialect = Dialect {
    namespace: "https://sts.amazonaws.com/doc/2011-06-15/",
    integers: &[],
    lists: &[],
    output_lists: &[],
    maps: &[],
};
pub const PROTOCOL: Protocol = Protocol::Query(&DIALECT);

/// For unsigned requests, which don't name their service.
pub fn recognizes(call: &Call) -> bool {
    let query = call.request.uri.query().unwrap_or_default().as_bytes();
    [query, &call.body].iter().any(|form| form.split(|&byte| byte == b'&').any(|pair| pair == b"Version=2011-06-15"))
}

pub fn answer(call: &Call) -> Result<Reply, Fault> {
    let (account, caller) = (&call.api.node.account, &call.caller);
    match Form::parse(call.request.uri.query(), &call.body)?.get("Action").unwrap_or_default() {
        operation @ "GetCallerIdentity" => {
            let identity = json!({ "Arn": caller.arn(account), "UserId": caller.user_id(account), "Account": account.to_string() });
            Ok(PROTOCOL.reply(operation, Some(&identity), 0, call.id))
        }
        other => Err(Fault::unknown_action(other)),
    }
}
