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

type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A request as it reaches a function URL, an API or a load balancer.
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
                "time": self.time(),
                "timeEpoch": self.received_at.0,
            },
            "isBase64Encoded": false,
        });
        let cookies = self.cookies();
        if !cookies.is_empty() {
            event["cookies"] = cookies.into();
        }
        if !self.query.is_empty() {
            event["queryStringParameters"] = json!(joined(self.parameters()));
        }
        self.add_body(&mut event, self.has_text_type());
        event
    }

    /// Returns the members of an event in payload format 1.0 that come from the request alone. A header has the name that
    /// `spellings` has for it, if any.
    pub fn event_v1(&self, path: &str, spellings: &str, is_text: bool) -> Value {
        let (headers, all_headers) = last_and_all(self.spelled_headers(spellings));
        let (query, whole_query) = last_and_all(self.parameters());
        let or_null = |map: Value| if self.query.is_empty() { Value::Null } else { map };
        let mut event =
            json!({ "path": path, "httpMethod": self.method.as_str(), "body": null, "isBase64Encoded": false });
        (event["headers"], event["multiValueHeaders"]) = (headers, all_headers);
        event["queryStringParameters"] = or_null(query);
        event["multiValueQueryStringParameters"] = or_null(whole_query);
        self.add_body(&mut event, is_text);
        event
    }

    /// Returns the event of a load balancer, which decodes nothing of the query.
    pub fn event_of_balancer(&self, target_group_arn: &str, has_all_values: bool) -> Value {
        let pairs = self.query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('=').unwrap_or((it, "")));
        let (query, whole_query) = last_and_all(pairs.map(|(name, value)| (name.into(), value.into())));
        let (headers, all_headers) = last_and_all(self.spelled_headers(""));
        let mut event = json!({
            "requestContext": { "elb": { "targetGroupArn": target_group_arn } },
            "httpMethod": self.method.as_str(),
            "path": self.path,
            "body": "",
            "isBase64Encoded": false,
        });
        if has_all_values {
            (event["multiValueQueryStringParameters"], event["multiValueHeaders"]) = (whole_query, all_headers);
        } else {
            (event["queryStringParameters"], event["headers"]) = (query, headers);
        }
        self.add_body(&mut event, self.has_text_type());
        event
    }

    /// A body that is not UTF-8 is in base64 whatever its type, so that none of it is lost.
    fn add_body(&self, event: &mut Value, is_text: bool) {
        if !self.body.is_empty() {
            let text = str::from_utf8(&self.body).ok().filter(|_| is_text);
            event["isBase64Encoded"] = text.is_none().into();
            event["body"] = text.map_or_else(|| STANDARD.encode(&self.body), Into::into).into();
        }
    }

    /// Yields the query's names and values, decoded.
    pub fn parameters(&self) -> impl Iterator<Item = Pair<'_>> {
        form_urlencoded::parse(self.query.as_bytes())
    }

    /// Yields the headers. `spellings` lists names in another case than lower, with commas between them.
    pub fn spelled_headers<'s>(&'s self, spellings: &'s str) -> impl Iterator<Item = Pair<'s>> {
        self.headers.iter().map(|(name, value)| {
            let spelled = spellings.split(',').find(|it| it.eq_ignore_ascii_case(name.as_str()));
            (spelled.unwrap_or(name.as_str()).into(), text_of(value.as_bytes()))
        })
    }

    /// Returns the time of its arrival, as a web server's log has it.
    pub fn time(&self) -> String {
        self.received_at.calendar().strftime("%d/%b/%Y:%H:%M:%S +0000").to_string()
    }

    pub fn header(&self, name: HeaderName) -> Option<Cow<'_, str>> {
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
    pub fn has_text_type(&self) -> bool {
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

/// Returns two maps of the same names: one with the last value of each, and one with the list of all.
fn last_and_all<'a>(pairs: impl Iterator<Item = Pair<'a>>) -> (Value, Value) {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    pairs.for_each(|(name, value)| all.entry(name).or_default().push(value));
    (all.iter().map(|(name, values)| (&**name, json!(values.last()))).collect(), json!(all))
}

/// Joins the values of a repeated name with commas.
fn joined<'a>(pairs: impl Iterator<Item = Pair<'a>>) -> BTreeMap<Cow<'a, str>, Cow<'a, str>> {
    let mut all = BTreeMap::<_, Cow<str>>::new();
    for (name, value) in pairs {
        all.entry(name).and_modify(|old| old.to_mut().extend([",", &value])).or_insert(value);
    }
    all
}
