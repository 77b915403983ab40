//! CORS settings say which pages of other origins may call a function URL or an API.

use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{
        ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
        ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
        ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
    },
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cors {
    pub allow_credentials: Option<bool>,
    pub allow_headers: Vec<String>,
    pub allow_methods: Vec<String>,
    pub allow_origins: Vec<String>,
    pub expose_headers: Vec<String>,
    pub max_age_secs: Option<i64>,
}

impl Cors {
    pub fn is_preflight(method: &Method, request: &HeaderMap) -> bool {
        method == Method::OPTIONS && request.contains_key(ORIGIN) && request.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
    }

    /// Returns the headers that answer a preflight request. There are none if it asks for more than is allowed.
    pub fn for_preflight(&self, request: &HeaderMap) -> HeaderMap {
        let asked = |name| request.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (method, names) = (asked(ACCESS_CONTROL_REQUEST_METHOD), asked(ACCESS_CONTROL_REQUEST_HEADERS));
        let allows_names = names.split(',').map(str::trim).all(|it| it.is_empty() || allows(&self.allow_headers, it));
        let allowed = self.for_origin(request).filter(|_| allows(&self.allow_methods, method) && allows_names);
        let Some(mut headers) = allowed else { return HeaderMap::new() };
        // A browser takes `*` literally when it sends credentials, so what it has asked for stands in its place.
        let listed = |list: &[String], asked: &str| if has_wildcard(list) { asked.into() } else { list.join(",") };
        set(&mut headers, ACCESS_CONTROL_ALLOW_METHODS, listed(&self.allow_methods, method));
        set(&mut headers, ACCESS_CONTROL_ALLOW_HEADERS, listed(&self.allow_headers, names));
        set(&mut headers, ACCESS_CONTROL_MAX_AGE, self.max_age_secs.map(|it| it.to_string()).unwrap_or_default());
        headers
    }

    /// Adds its headers to the response to any other request.
    pub fn add_to(&self, response: &mut HeaderMap, request: &HeaderMap) {
        response.append(VARY, HeaderValue::from_static("Origin"));
        if let Some(headers) = self.for_origin(request) {
            response.extend(headers);
            set(response, ACCESS_CONTROL_EXPOSE_HEADERS, self.expose_headers.join(","));
        }
    }

    fn for_origin(&self, request: &HeaderMap) -> Option<HeaderMap> {
        let origin = request.get(ORIGIN)?.to_str().ok().filter(|origin| allows(&self.allow_origins, origin))?;
        let (mut headers, has_credentials) = (HeaderMap::new(), self.allow_credentials == Some(true));
        let is_for_all = has_wildcard(&self.allow_origins) && !has_credentials;
        set(&mut headers, ACCESS_CONTROL_ALLOW_ORIGIN, if is_for_all { "*" } else { origin }.into());
        if has_credentials {
            set(&mut headers, ACCESS_CONTROL_ALLOW_CREDENTIALS, "true".into());
        }
        Some(headers)
    }
}

fn has_wildcard(list: &[String]) -> bool {
    list.iter().any(|it| it == "*")
}

/// An entry is a name in any case, `*`, or a scheme with any host, such as `https://*`.
fn allows(list: &[String], name: &str) -> bool {
    let has_scheme =
        |entry: &str| entry.strip_suffix('*').is_some_and(|it| it.ends_with("://") && name.starts_with(it));
    has_wildcard(list) || list.iter().any(|entry| entry.eq_ignore_ascii_case(name) || has_scheme(entry))
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: String) {
    headers.extend(HeaderValue::try_from(value).ok().filter(|it| !it.is_empty()).map(|value| (name, value)));
}
