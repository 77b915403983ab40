//! What a request passes on its way to an API: the size limit, the signature check and the memory budget.

use auth::Rejection;
use aws_protocol::{ApiError, Reply};
use bytes::Bytes;
use service::{
    Call, CallBody, Handler, RawCall,
    body::{Arrived, BodyKind, Limit, RequestBody},
    rejected, unavailable,
};

use crate::{Server, connection::Connection, registry::Route};

/// A batch of DynamoDB can have this size.
const FALLBACK_BYTES: usize = 16 << 20;

impl Server {
    /// An unnamed request's `route` is known only once its body has been read.
    pub(crate) async fn admit_and_answer(
        &self,
        connection: &Connection,
        call: &RawCall<'_>,
        mut body: RequestBody,
        route: &mut Route<'_>,
    ) -> Result<Reply, ApiError> {
        let mut call = match self.admit(call, &mut body, route).await {
            Ok(call) => call,
            Err(error) => {
                body.discard().await;
                return Err(error);
            }
        };
        let api = self.registry.api(*route);
        let outcome = match (*route, &api.handler) {
            (Route::Unknown(name), _) => (self.fallback)(&call, name).await,
            (_, Handler::Streaming { .. } | Handler::Site(_)) => unreachable!("this API admits its requests itself"),
            (_, Handler::Buffered(answer)) => {
                if api.runs_on_every_node {
                    // The call must not fail if this node stops being the leader.
                    call.services = &self.local;
                }
                if (api.is_safe_to_drop)(call.request) {
                    connection.allow_drop();
                }
                answer(&call).await
            }
        };
        outcome.inspect_err(|error| call.caller.log_failure(error.code))
    }

    async fn admit<'a>(
        &self,
        raw: &RawCall<'a>,
        body: &mut RequestBody,
        route: &mut Route<'_>,
    ) -> Result<Call<'a>, ApiError> {
        let RawCall { services, peer, request, signature, id } = *raw;
        let (access, budget) = (&services.access, &*services.budget);
        services.node.until_current().await.map_err(unavailable)?;
        let is_at_leader = !std::ptr::eq(services, &self.local);
        if matches!(signature, Err(Rejection::Unsigned))
            && is_at_leader
            && let Some(keyless) = self.registry.route_without_key(request)
        {
            *route = keyless;
            let (caller, region) = (access.anonymous(peer.origin), &services.region);
            return Ok(Call {
                services,
                peer,
                request,
                body: CallBody::new(Bytes::new(), None),
                id,
                accepted_id: Default::default(),
                parent: None,
                caller,
                region,
            });
        }
        let api = self.registry.api(*route);
        let is_unknown = matches!(route, Route::Unknown(_));
        let limit = || if is_unknown { Limit::of(FALLBACK_BYTES) } else { (api.body_limit)(request) };
        let (caller, arrived) = match body {
            RequestBody::Whole(bytes) => {
                let mut pending = access.begin_authentication(signature, peer.origin).map_err(rejected)?;
                pending.hash_body(bytes);
                (raw.authenticate(pending)?, Arrived::InOneFrame(std::mem::take(bytes)))
            }
            RequestBody::Arriving(_) => Box::pin(raw.read_and_authenticate(body, limit())).await?,
        };
        let (body, share) =
            arrived.load(budget, if is_unknown { BodyKind::Other } else { (api.body_kind)(request) }).await?;
        if let Route::Unnamed = route {
            *route = self.registry.route_by_form(request, &body);
        }
        Ok(Call {
            services,
            peer,
            request,
            body: CallBody::new(body, share),
            id,
            accepted_id: Default::default(),
            parent: None,
            caller,
            region: raw.region()?,
        })
    }
}
