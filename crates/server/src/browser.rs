//! Under `--dev` no key is needed, so a web page in the developer's browser must be kept from driving the server:
//! directly, or through a DNS name of its own that it points at the server.

use std::net::IpAddr;

use hyper::{
    Method, StatusCode,
    header::HOST,
    http::{request::Parts, uri::Authority},
};

use aws_protocol::ApiError;
use service::{CONSOLE_PREFIX, PublicUrl, has_browser_agent, header, is_cross_site, is_from_browser};

pub fn check(request: &Parts, on_loopback: bool, public: Option<&PublicUrl>) -> Result<(), ApiError> {
    let refuse = |why: &str| Err(ApiError::common(StatusCode::FORBIDDEN, "AccessDenied", why));
    let host = header(request, HOST).and_then(|host| host.parse::<Authority>().ok());
    let is_public = |host: &Authority| public.is_some_and(|url| url.host().eq_ignore_ascii_case(host.host()));
    if on_loopback
        && !host.as_ref().is_some_and(|it| is_loopback(it) || is_public(it))
        && request.headers.contains_key(HOST)
    {
        return refuse(
            "Under --dev the Host header must be a loopback address. To use another name, pass it as --public-url.",
        );
    }
    // On other addresses, programs may use any name, such as that of a Compose service.
    let is_known = |host: &Authority| address_of(host).is_some() || is_loopback(host) || is_public(host);
    if !on_loopback && is_from_browser(request) && !host.as_ref().is_some_and(is_known) {
        return refuse(
            "Under --dev a browser must use an IP address or localhost. To use another name, pass it as --public-url.",
        );
    }
    // Over plain HTTP, to an address that isn't loopback, a browser can send a GET with no sign of the page behind it.
    // The console changes nothing on a GET, but a Query request does.
    let is_unmarked =
        || ["origin", "referer", "sec-fetch-site"].iter().all(|name| !request.headers.contains_key(*name));
    let acts = matches!(request.method, Method::GET | Method::HEAD)
        && request.uri.query().is_some()
        && !is_for_console(request);
    // An address that the user has opened can redirect here, and the browser then still says that no page is behind it.
    let may_be_redirected = || header(request, "sec-fetch-site") == Some("none") && names_a_change(request);
    if is_cross_site(request, public) || acts && (is_unmarked() || may_be_redirected()) && has_browser_agent(request) {
        return refuse("Under --dev, requests from other web pages are refused.");
    }
    Ok(())
}

/// Tells whether a Query request can change anything. The links that SNS sends bring a proof of their own.
fn names_a_change(request: &Parts) -> bool {
    let is_harmless = |action: &str| {
        ["Get", "List", "Describe", "ConfirmSubscription", "Unsubscribe"].iter().any(|start| action.starts_with(start))
    };
    let mut pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    pairs.any(|(name, action)| name == "Action" && !is_harmless(&action))
}

fn address_of(authority: &Authority) -> Option<IpAddr> {
    authority.host().trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(authority: &Authority) -> bool {
    let top_level = authority.host().rsplit('.').next().unwrap_or_default();
    address_of(authority).is_some_and(|address| address.to_canonical().is_loopback())
        || top_level.eq_ignore_ascii_case("localhost")
}

/// The console's front page is a GET of `/` that is no Query request.
pub fn is_for_console(request: &Parts) -> bool {
    let is_query = || {
        request.uri.query().is_some_and(|query| query.contains("Action="))
            || request.headers.contains_key("authorization")
    };
    request.uri.path().starts_with(CONSOLE_PREFIX)
        || request.uri.path() == CONSOLE_PREFIX.trim_end_matches('/')
        || request.method == Method::GET && request.uri.path() == "/" && !is_query()
}
