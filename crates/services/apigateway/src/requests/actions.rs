//! An HTTP API's integration with one operation of a service, whose parameters come from the request.

use http_event::Response;
use hyper::{
    Request, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};
use service::{TARGET, body::Share, resource::as_text};

use super::{
    Exchange, Refusal,
    services::{AWS_JSON, FORM, ServiceCall},
};
use crate::{
    definitions::json::entries,
    routes::{Action, Integration},
};

fn bad_request(message: String) -> Refusal {
    Refusal::new("", StatusCode::BAD_REQUEST, message)
}

fn parsed(name: &str, text: &str) -> Result<Value, Refusal> {
    serde_json::from_str(text).map_err(|error| bad_request(format!("Invalid JSON for the property {name}: {error}.")))
}

/// SQS is called in its Query protocol, so its answer is XML, as on AWS.
fn form_of(action: &str, values: &[(&str, String)]) -> Result<Vec<u8>, Refusal> {
    let mut form = Vec::with_capacity(values.iter().map(|(_, value)| 32 + 2 * value.len()).sum());
    let mut add = |name: &str, value: &str| {
        for (text, end) in [(name, b'='), (value, b'&')] {
            escaping::form::escape_into(&mut form, text.as_bytes());
            form.push(end);
        }
    };
    add("Action", action);
    for (name, value) in values {
        let singular = name.trim_end_matches('s');
        match *name {
            "MessageAttributes" | "MessageSystemAttributes" => {
                for (number, (key, attribute)) in (1..).zip(entries(&parsed(name, value)?)) {
                    add(&format!("{singular}.{number}.Name"), key);
                    entries(attribute)
                        .for_each(|(member, it)| add(&format!("{singular}.{number}.Value.{member}"), &as_text(it)));
                }
            }
            "AttributeNames" | "MessageAttributeNames" => {
                let items = value.split(['[', ']', '"', ',', ' ']).filter(|item| !item.is_empty());
                (1..).zip(items).for_each(|(number, item)| add(&format!("{singular}.{number}"), item));
            }
            _ => add(name, value),
        }
    }
    form.pop();
    Ok(form)
}

fn entry_of(values: &[(&str, String)]) -> Result<String, Refusal> {
    let member = |(name, value): &(&str, String)| match *name {
        "Resources" => Ok((name.to_string(), parsed(name, value)?)),
        "Time" => Ok((name.to_string(), value.parse::<f64>().map_or(json!(value), Value::from))),
        _ => Ok((name.to_string(), json!(value))),
    };
    Ok(json!({ "Entries": [values.iter().map(member).collect::<Result<Value, _>>()?] }).to_string())
}

impl Exchange<'_> {
    pub(super) async fn call_action(
        &mut self,
        integration: &Integration,
        action: &Action,
        share: Share,
    ) -> Result<Response, Refusal> {
        let mut values = Vec::new();
        for (name, source) in &action.parameters {
            let unresolved = || {
                if source.written.contains("request.body") && str::from_utf8(&self.request.body).is_err() {
                    return bad_request("The request body is not UTF-8.".into());
                }
                bad_request(format!(
                    "Unable to resolve property {name} from source {}. Please make sure that the request to API Gateway contains \
                     all the necessary fields specified in request parameters.",
                    source.written
                ))
            };
            values.push((&**name, self.evaluate(source).ok_or_else(unresolved)?));
        }
        let region = values.extract_if(.., |(name, _)| *name == "Region").next().map(|(_, region)| region);
        let (request, body) = match action.service {
            "sqs" => (
                Request::post("/").header(CONTENT_TYPE, HeaderValue::from_static(FORM)),
                form_of(action.name, &values)?,
            ),
            _ => (
                Request::post("/").header(CONTENT_TYPE, AWS_JSON).header(TARGET, "AWSEvents.PutEvents"),
                entry_of(&values)?.into(),
            ),
        };
        drop(values);
        let call = ServiceCall {
            service: action.service,
            region: region.as_deref().unwrap_or(&self.stage.region),
            caller: self.integration_caller(&integration.credentials)?,
            request: request.body(()).expect("its headers are fixed").into_parts().0,
            body: body.into(),
            share,
        };
        self.call_service(call).await
    }
}
