//! How clients reach the server, and whether a web page is the server's own.

use std::{fmt, net::SocketAddr, str::FromStr};

use hyper::{
    Uri,
    header::{HOST, HeaderName, ORIGIN, REFERER},
    http::{request::Parts, uri::Authority},
};

use crate::header;

pub const CONSOLE_PREFIX: &str = "/_console/";

#[derive(Clone)]
pub struct Address {
    pub socket: SocketAddr,
    pub has_tls: bool,
    pub public_url: Option<PublicUrl>,
    /// This is the public URL, or else one that works on the server's own machine. Stacks' queue URLs start with it.
    pub canonical_url: String,
}

impl Address {
    /// Returns how a client reaches this server, for when its request doesn't say.
    pub fn base_url(&self) -> String {
        self.public_url
            .as_ref()
            .map_or_else(|| format!("{}://{}", scheme(self.has_tls), self.socket), ToString::to_string)
    }
}

pub fn scheme(has_tls: bool) -> &'static str {
    if has_tls { "https" } else { "http" }
}

/// The address under which clients reach the server, if that is not the one that they send as `Host`.
#[derive(Clone, Debug)]
pub struct PublicUrl {
    base: String,
    authority: Authority,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
        let authority = text.parse().ok().filter(web).and_then(|url| url.into_parts().authority);
        let authority = authority.ok_or("expected a URL such as http://queue.internal:9324")?;
        Ok(Self { base: text.trim_end_matches('/').into(), authority })
    }
}

impl PublicUrl {
    pub fn host(&self) -> &str {
        self.authority.host()
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.base)
    }
}

/// Tells whether a browser says that another site's page made the request.
pub fn is_cross_site(request: &Parts, public: Option<&PublicUrl>) -> bool {
    let ours = |page: &Authority| {
        header(request, HOST).is_some_and(|host| page == host) || public.is_some_and(|url| url.authority == *page)
    };
    let foreign = |name| {
        let page = request.headers.get(name).map(|page| Uri::try_from(page.as_bytes()).ok());
        page.is_some_and(|page| !page.is_some_and(|page| page.scheme().is_some() && page.authority().is_some_and(ours)))
    };
    foreign(ORIGIN)
        || header(request, const { HeaderName::from_static("sec-fetch-site") })
            .map_or_else(|| foreign(REFERER), |site| !matches!(site, "same-origin" | "none"))
}

pub fn has_browser_agent(request: &Parts) -> bool {
    header(request, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"))
}

pub fn is_from_browser(request: &Parts) -> bool {
    let has = |name: &str| request.headers.contains_key(name);
    // A page's GET over plain HTTP has no Sec-Fetch headers and can drop its Referer, and some browsers let it replace
    // User-Agent. It can't remove Accept-Language. Node's fetch sends that too, but with Sec-Fetch-Mode, which a page
    // can't add. Other programs' libraries may send it, so it does not count for a name that public DNS can't have.
    let has_domain = header(request, "host").is_some_and(|host| host.contains('.'));
    has_browser_agent(request)
        || ["origin", "referer", "sec-fetch-site"].into_iter().any(has)
        || has("accept-language") && !has("sec-fetch-mode") && has_domain
}
