//! A site is a function URL, an API or a load balancer: its requests and responses are the user's own, and not those of an AWS API.
//!
//! A site has two addresses. `SERVER/_KIND/ID/` works wherever the server's own address does. `ID.KIND.HOST` needs a
//! name that resolves, and is an origin of its own. The first shares the console's origin, so a browser gets a sandboxed
//! page there, and nothing that holds for the whole origin passes in either direction.

use auth::{Caller, Rejection};
use aws_protocol::ApiError;
use bytes::Bytes;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, CONTENT_SECURITY_POLICY, COOKIE, HOST, HeaderName, HeaderValue, LOCATION},
    http::request::Parts,
};
use serde_json::{Value, json};

use crate::{
    RawCall,
    body::{self, BodyKind, Limit, RequestBody, Share},
    header, is_from_browser,
};

pub const API_ID_CHARS: usize = 16;
/// The server lists a request's header names in this header as its client has spelled them, if it is for an API.
pub const SPELLINGS: HeaderName = HeaderName::from_static("x-yukue-spellings");
const FORWARDED: [HeaderName; 3] = [
    HeaderName::from_static("x-forwarded-for"),
    HeaderName::from_static("x-forwarded-port"),
    HeaderName::from_static("x-forwarded-proto"),
];
/// Without `allow-same-origin`, the page has an origin that equals no other.
const SANDBOX: &str = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";
/// A browser applies these to more than the page that has them.
const FOR_THE_WHOLE_ORIGIN: [&str; 10] = [
    "accept-ch",
    "alt-svc",
    "clear-site-data",
    "nel",
    "origin-agent-cluster",
    "report-to",
    "service-worker-allowed",
    "set-cookie",
    "strict-transport-security",
    "www-authenticate",
];

/// A request that is never relayed to another node has this extension in place of [`SPELLINGS`].
#[derive(Clone)]
pub struct Spelled(pub String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SiteKind {
    FunctionUrl,
    Api,
    LoadBalancer,
}

impl SiteKind {
    const ALL: [Self; 3] = [Self::FunctionUrl, Self::Api, Self::LoadBalancer];

    pub fn label(self) -> &'static str {
        match self {
            Self::FunctionUrl => "lambda-url",
            Self::Api => "execute-api",
            Self::LoadBalancer => "load-balancer",
        }
    }

    fn labelled(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.label().eq_ignore_ascii_case(label))
    }

    /// Returns the address of a site, with no final slash.
    pub fn url(self, server_url: &str, id: &str) -> String {
        format!("{server_url}/_{}/{id}", self.label())
    }
}

/// Tells the id of an API or a load balancer of ours from one of AWS's, which has 10 characters.
pub fn is_api_id(text: &str) -> bool {
    text.len() == API_ID_CHARS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Puts this server's address of an API wherever a text has the one that AWS would give it.
pub fn with_local_apis(text: &str, region: &str, server_url: &str) -> String {
    let host_end = format!(".execute-api.{region}.amazonaws.com");
    let local = |part: &str| {
        let (before, id) = part.strip_suffix(&host_end)?.rsplit_once("https://")?;
        is_api_id(id).then(|| [before, &SiteKind::Api.url(server_url, id)].concat())
    };
    text.split_inclusive(&host_end).map(|part| local(part).unwrap_or_else(|| part.into())).collect()
}

/// The site that a request is for.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub kind: SiteKind,
    pub id: &'a str,
    /// This is the path within the site.
    pub path: &'a str,
    shares_origin: bool,
    request: &'a Parts,
}

impl<'a> Site<'a> {
    /// Every request to a site's own host is for the site, so that its pages reach nothing else there.
    pub fn of(request: &'a Parts) -> Option<Self> {
        Self::by_host(request).or_else(|| Self::by_path(request))
    }

    fn by_host(request: &'a Parts) -> Option<Self> {
        let host = request.headers.get(HOST)?;
        // Every kind's label has a hyphen, and most hosts have none.
        let mut labels = host.as_bytes().contains(&b'-').then(|| host.to_str().ok())??.split('.');
        let (id, kind) = (labels.next()?, SiteKind::labelled(labels.next()?)?);
        Some(Self { kind, id, path: request.uri.path(), shares_origin: false, request })
    }

    fn by_path(request: &'a Parts) -> Option<Self> {
        let (label, rest) = request.uri.path().strip_prefix("/_")?.split_once('/')?;
        let (id, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        Some(Self { kind: SiteKind::labelled(label)?, id, path, shares_origin: true, request })
    }

    /// Returns the request's header names as its client has spelled them, with commas between.
    pub fn spellings(&self) -> &'a str {
        let spelled = self.request.extensions.get::<Spelled>().map(|Spelled(names)| names.as_str());
        spelled.or_else(|| header(self.request, SPELLINGS)).unwrap_or_default()
    }

    /// Returns the headers that the site gets. A browser's cookies and passwords for the server are not among them.
    pub fn request_headers(&self, call: &RawCall) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.request.headers.len() + FORWARDED.len());
        for (name, value) in self.request.headers.iter().filter(|(name, _)| **name != SPELLINGS) {
            headers.append(name, value.clone());
        }
        if self.shares_origin && is_from_browser(self.request) {
            headers.remove(COOKIE);
            if header(self.request, AUTHORIZATION).is_some_and(|it| it.to_ascii_lowercase().starts_with("basic")) {
                headers.remove(AUTHORIZATION);
            }
        }
        let as_value = |text: String| text.try_into().expect("an address is a header value");
        let values = [
            as_value(call.peer.origin.address.map(|address| address.to_string()).unwrap_or_default()),
            call.services.address.socket.port().into(),
            HeaderValue::from_static(crate::scheme(call.has_tls_for_clients())),
        ];
        for (name, value) in FORWARDED.into_iter().zip(values) {
            headers.insert(name, value);
        }
        headers
    }

    /// Keeps a response from acting on the server's origin, and a redirect to a path within the site.
    pub fn confine(&self, response: &mut HeaderMap) {
        if self.shares_origin {
            let path = response.get(LOCATION).map(HeaderValue::as_bytes);
            let path = path.filter(|it| it.starts_with(b"/") && !it.starts_with(b"//"));
            let within = path.map(|path| [self.kind.url("", self.id).as_bytes(), path].concat());
            if let Some(Ok(within)) = within.map(HeaderValue::try_from) {
                response.insert(LOCATION, within);
            }
            response.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static(SANDBOX));
            if is_from_browser(self.request) {
                FOR_THE_WHOLE_ORIGIN.into_iter().for_each(|name| drop(response.remove(name)));
            }
        }
    }
}

impl RawCall<'_> {
    /// A proxy before the server may end TLS, which the public URL then tells.
    fn has_tls_for_clients(&self) -> bool {
        self.peer.has_tls
            || self.services.address.public_url.as_ref().is_some_and(|url| url.to_string().starts_with("https:"))
    }

    /// Describes the signer of a request, as an event in payload format 2.0 does.
    pub fn identity(&self, signer: &Caller) -> Value {
        json!({
            "accessKey": self.signature.as_ref().ok().map(|signature| signature.key_id()),
            "accountId": self.services.node.account.id(),
            "callerId": signer.user_id(),
            "cognitoIdentity": null,
            "principalOrgId": null,
            "userArn": signer.arn(),
            "userId": signer.user_id(),
        })
    }

    /// Reads the body of a request to a site, whose signature, if any, is the site's own business.
    pub async fn read_unsigned(&self, body: &mut RequestBody, limit: Limit) -> Result<(Bytes, Share), ApiError> {
        let budget = &*self.services.budget;
        let arrived = body::read(budget, body, limit, self.peer.is_authenticated(), |_| ()).await?;
        arrived.load(budget, BodyKind::Messages).await
    }

    /// Reads the body of a request to a site that needs a signature for a service and a region. Even `--dev` asks for one.
    pub async fn read_signed(
        &self,
        (service, region): (&str, &str),
        body: &mut RequestBody,
        limit: Limit,
    ) -> Result<(Caller, Bytes, Share), ApiError> {
        match self.signature {
            Ok(signature) if signature.service() == service && signature.region() == region => {}
            Ok(_) => {
                let why = format!("Credential should be scoped to the service '{service}' and the region '{region}'.");
                return Err(ApiError { message: why, ..crate::rejected(Rejection::Mismatch) });
            }
            Err(rejection) => return Err(crate::rejected(rejection.clone())),
        }
        let (caller, arrived) = self.read_and_authenticate(body, limit).await?;
        let (bytes, share) = arrived.load(&self.services.budget, BodyKind::Messages).await?;
        Ok((caller, bytes, share))
    }
}
