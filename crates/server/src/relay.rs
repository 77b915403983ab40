//! Requests between nodes. A client's request for a service that runs only on the leader is passed there as it came,
//! signature and all.

use std::{net::IpAddr, sync::Arc};

use auth::Origin;
use aws_protocol::ApiError;
use cluster::{Cluster, LEADER, Member, Owner, RetryTimeout, link};
use http_body_util::{BodyExt, Either};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::Incoming,
    header::{HeaderName, HeaderValue},
    http::request::Parts,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use service::{AnyReply, Peer, Services, unavailable};
use storage::StoreError;
use tokio::net::TcpStream;

use crate::{Server, connection::Connection};

const PATH: &str = "/relay";
const ENVELOPE: HeaderName = HeaderName::from_static("envelope");
/// A reply has this header if its request proved a key.
const AUTHENTICATED: HeaderName = HeaderName::from_static("authenticated");
/// This goes before the name of each of the client's headers and the reply's, since HTTP/2 would drop or act on some.
const WRAPPED: &str = "w-";

pub enum Leader {
    Here(Arc<Services>),
    At(Arc<Member>, link::Sender),
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    method: String,
    uri: String,
    address: Option<IpAddr>,
    is_secure: bool,
    has_tls: bool,
    is_authenticated: bool,
    counts: Vec<u64>,
}

impl Server {
    pub(crate) async fn find_leader(&self) -> Result<Leader, StoreError> {
        let mut timeout = RetryTimeout::default();
        loop {
            if let Some(services) = self.leader_services() {
                return Ok(Leader::Here(services));
            }
            let cluster = self.cluster()?;
            if let Owner::Other(member) = cluster.owner(LEADER)
                && let Ok(sender) = cluster.link.connect(&member).await
            {
                return Ok(Leader::At(member, sender));
            }
            timeout.wait(cluster).await?;
        }
    }

    fn cluster(&self) -> Result<&Cluster, StoreError> {
        self.local.node.cluster.as_deref().ok_or(StoreError::Elsewhere)
    }

    pub(crate) async fn relay(
        &self,
        leader: &Member,
        sender: link::Sender,
        connection: &Connection,
        request: &Parts,
        body: Incoming,
    ) -> Result<AnyReply, ApiError> {
        let peer = &connection.peer;
        let envelope = serde_json::to_vec(&Envelope {
            method: request.method.to_string(),
            uri: request.uri.to_string(),
            address: peer.origin.address,
            is_secure: peer.origin.is_secure,
            has_tls: peer.has_tls,
            is_authenticated: peer.is_authenticated(),
            counts: self.requests.seen_by(connection),
        });
        let envelope = envelope.ok().and_then(|json| HeaderValue::try_from(json).ok());
        let envelope = envelope.ok_or_else(|| ApiError::invalid_parameter("The URL holds a control character."))?;
        // If the client's body breaks off, so does the call, and the error is the client's.
        let clients_error = Arc::<Mutex<Option<ApiError>>>::default();
        let noted = clients_error.clone();
        let body = body.map_err(move |error| {
            *noted.lock() = Some(service::body::broken(&error));
            error
        });
        let mut wrapped = link::request(PATH, link::boxed_body(body));
        *wrapped.headers_mut() = wrap(&request.headers);
        wrapped.headers_mut().insert(ENVELOPE, envelope);

        let reply = self.cluster().map_err(unavailable)?.while_member(leader, link::send(sender, wrapped)).await;
        let (head, body) =
            reply.map_err(|why| clients_error.lock().take().unwrap_or_else(|| unavailable(why)))?.into_parts();
        if head.headers.contains_key(AUTHENTICATED) {
            peer.set_authenticated();
        }
        let mut reply = Response::new(Either::Right(link::boxed_body(body)));
        *reply.status_mut() = head.status;
        *reply.headers_mut() = unwrap(&head.headers);
        Ok(reply)
    }

    /// Serves a connection that claims to be another node's.
    pub(crate) async fn serve_node(self: &Arc<Self>, peer: &Peer, stream: TcpStream) {
        let Ok(cluster) = self.cluster() else { return };
        if let Ok(stream) = cluster.link.accept(stream).await {
            peer.set_authenticated();
            let server = self.clone();
            cluster.link.serve(stream, Box::new(move |request| Box::pin(server.clone().answer_node(request)))).await;
        }
    }

    async fn answer_node(self: Arc<Self>, request: Request<Incoming>) -> Response<link::Body> {
        let path = request.uri().path();
        let reply = if path.starts_with(broker::COMMAND_PATH) {
            Some(self.local.broker.answer_command(request).await)
        } else if path == PATH {
            Box::pin(self.answer_relayed(request)).await
        } else if let Ok(cluster) = self.cluster() {
            cluster.answer_refresh(path).await.then(|| Response::new(link::full_body("")))
        } else {
            None
        };
        reply.unwrap_or_else(|| {
            let mut refusal = Response::new(link::full_body(""));
            *refusal.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            refusal
        })
    }

    async fn answer_relayed(self: &Arc<Self>, wrapped: Request<Incoming>) -> Option<Response<link::Body>> {
        let (head, body) = wrapped.into_parts();
        let Envelope { method, uri, address, is_secure, has_tls, is_authenticated, counts } =
            serde_json::from_slice(head.headers.get(ENVELOPE)?.as_bytes()).ok()?;
        let peer = Peer::relayed(Origin { address, is_secure }, has_tls, is_authenticated);
        let connection = Arc::new(Connection::new(peer, Some(counts)));
        let mut request = Request::builder().method(&*method).uri(uri).body(body).ok()?;
        *request.headers_mut() = unwrap(&head.headers);

        let mut reply = self.answer_to_the_end(&connection, request).await.map(link::boxed_body);
        *reply.headers_mut() = wrap(reply.headers());
        reply.headers_mut().extend(connection.peer.is_authenticated().then_some((AUTHENTICATED, HeaderValue::from(1))));
        Some(reply)
    }
}

fn wrap(headers: &HeaderMap) -> HeaderMap {
    headers.iter().filter_map(|(name, value)| Some((format!("{WRAPPED}{name}").parse().ok()?, value.clone()))).collect()
}

fn unwrap(headers: &HeaderMap) -> HeaderMap {
    headers
        .iter()
        .filter_map(|(name, value)| Some((name.as_str().strip_prefix(WRAPPED)?.parse().ok()?, value.clone())))
        .collect()
}
