//! An HTTP request as the event that a function gets.

use std::{borrow::Cow, collections::BTreeMap, net::IpAddr};

use base::Timestamp;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, Method,
    header::{CONTENT_ENCODING, CONTENT_TYPE, COOKIE, HOST, USER_AGENT},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use uuid::Uuid;

/// A request as it reaches a function URL or an API.
pub struct Request<'a> {
    pub id: Uuid,
    pub received_at: Timestamp,
    /// This is the id of the function URL or the API.
    pub site_id: &'a str,
    pub source_ip: Option<IpAddr>,
    pub method: &'a Method,
    /// The path and the query are percent-encoded, as they came.
    pub path: &'a str,
    pub query: &'a str,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request<'_> {
    /// Returns the event in payload format 2.0, for the default route and stage.
    pub fn event_v2(&self, account: &str) -> Value {
        let headers = self.headers.iter().filter(|(name, _)| **name != COOKIE);
        let headers = joined(headers.map(|(name, value)| (name.as_str().into(), text_of(value.as_bytes()))));
        let mut event = json!({
            "version": "2.0",
            "routeKey": "$default",
            "rawPath": self.path,
            "rawQueryString": self.query,
            "headers": headers,
            "requestContext": {
                "accountId": account,
                "apiId": self.site_id,
                "domainName": self.header(HOST),
                "domainPrefix": self.site_id,
                "http": {
                    "method": self.method.as_str(),
                    "path": percent_decode_str(self.path).decode_utf8_lossy(),
                    "protocol": "HTTP/1.1",
                    "sourceIp": self.source_ip,
                    "userAgent": self.header(USER_AGENT),
                },
                "requestId": self.id,
                "routeKey": "$default",
                "stage": "$default",
                "time": self.received_at.calendar().strftime("%d/%b/%Y:%H:%M:%S +0000").to_string(),
                "timeEpoch": self.received_at.0,
            },
            "isBase64Encoded": false,
        });
        let cookies = self.cookies();
        if !cookies.is_empty() {
            event["cookies"] = cookies.into();
        }
        if !self.query.is_empty() {
            event["queryStringParameters"] = json!(joined(form_urlencoded::parse(self.query.as_bytes())));
        }
        if !self.body.is_empty() {
            let text = str::from_utf8(&self.body).ok().filter(|_| self.has_text_type());
            event["isBase64Encoded"] = text.is_none().into();
            event["body"] = text.map_or_else(|| STANDARD.encode(&self.body), Into::into).into();
        }
        event
    }

    fn header(&self, name: HeaderName) -> Option<Cow<'_, str>> {
        self.headers.get(name).map(|value| text_of(value.as_bytes()))
    }

    fn cookies(&self) -> Vec<String> {
        let lines = Vec::from_iter(self.headers.get_all(COOKIE).iter().map(|line| text_of(line.as_bytes())));
        lines
            .iter()
            .flat_map(|line| line.split(';'))
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect()
    }

    /// As on AWS, a form and a body with no type count as binary.
    fn has_text_type(&self) -> bool {
        let named = self.header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        let essence = named.split(';').next().unwrap_or_default().trim();
        let is_text = essence.starts_with("text/")
            || ["json", "xml", "javascript", "yaml"].iter().any(|ending| essence.ends_with(ending));
        is_text && !self.headers.contains_key(CONTENT_ENCODING)
    }
}

fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Joins the values of a repeated name with commas.
fn joined<'a>(pairs: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> BTreeMap<Cow<'a, str>, Cow<'a, str>> {
    let mut all = BTreeMap::<_, Cow<str>>::new();
    for (name, value) in pairs {
        all.entry(name).and_modify(|old| old.to_mut().extend([",", &value])).or_insert(value);
    }
    all
}
