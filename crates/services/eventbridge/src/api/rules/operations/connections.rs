use base::{Name, Page, Result};
use service::Call;

use super::has_prefix;
use crate::{
    EventBridge,
    api::{page, rules::model::*},
    definitions::{
        self,
        connection::{Parameter, Parameters, Scheme},
    },
};

fn summary(it: &definitions::Connection, events: &EventBridge) -> Connection {
    Connection {
        connection_arn: Some(definitions::Connection::arn_of(&it.name, events.account())),
        name: Some(it.name.name.clone()),
        connection_state: Some(if it.is_authorized {
            ConnectionState::Authorized
        } else {
            ConnectionState::Deauthorized
        }),
        authorization_type: Some(it.credentials.kind()),
        creation_time: Some(it.created_at),
        last_modified_time: Some(it.modified_at),
        last_authorized_time: it.is_authorized.then_some(it.modified_at),
    }
}

/// Leaves out the values that are secret.
fn shown_list<T>(list: &[Parameter], make: fn(Option<String>, Option<String>, Option<bool>) -> T) -> Option<Vec<T>> {
    let shown =
        |it: &Parameter| make(Some(it.key.clone()), (!it.is_secret).then(|| it.value.0.clone()), Some(it.is_secret));
    (!list.is_empty()).then(|| list.iter().map(shown).collect())
}

fn shown_parameters(it: &Parameters) -> Option<ConnectionHttpParameters> {
    (*it != Parameters::default()).then(|| ConnectionHttpParameters {
        header_parameters: shown_list(&it.headers, |key, value, is_value_secret| ConnectionHeaderParameter {
            key,
            value,
            is_value_secret,
        }),
        query_string_parameters: shown_list(&it.query, |key, value, is_value_secret| ConnectionQueryStringParameter {
            key,
            value,
            is_value_secret,
        }),
        body_parameters: shown_list(&it.body, |key, value, is_value_secret| ConnectionBodyParameter {
            key,
            value,
            is_value_secret,
        }),
    })
}

fn shown_credentials(it: &definitions::Connection) -> ConnectionAuthResponseParameters {
    let name = Some(it.credentials.name.clone());
    let mut shown = ConnectionAuthResponseParameters {
        invocation_http_parameters: shown_parameters(&it.parameters),
        ..Default::default()
    };
    match &it.credentials.scheme {
        Scheme::Basic => shown.basic_auth_parameters = Some(ConnectionBasicAuthResponseParameters { username: name }),
        Scheme::ApiKey => {
            shown.api_key_auth_parameters = Some(ConnectionApiKeyAuthResponseParameters { api_key_name: name })
        }
        Scheme::OAuth(request) => {
            shown.o_auth_parameters = Some(ConnectionOAuthResponseParameters {
                client_parameters: Some(ConnectionOAuthClientResponseParameters { client_id: name }),
                authorization_endpoint: Some(request.endpoint.clone()),
                http_method: Some(request.method.clone()),
                o_auth_http_parameters: shown_parameters(&request.parameters),
            });
        }
    }
    shown
}

pub async fn create_connection(
    events: &EventBridge,
    call: &Call<'_>,
    input: CreateConnectionRequest,
) -> Result<CreateConnectionResponse> {
    let created = events.create_connection(&call.caller, call.region, input, false).await?;
    let Connection { connection_arn, connection_state, creation_time, last_modified_time, .. } =
        summary(&created, events);
    Ok(CreateConnectionResponse { connection_arn, connection_state, creation_time, last_modified_time })
}

pub async fn describe_connection(
    events: &EventBridge,
    call: &Call<'_>,
    input: DescribeConnectionRequest,
) -> Result<DescribeConnectionResponse> {
    let it = events.connection(&call.caller, "events:DescribeConnection", &Name::new(call.region, &input.name))?;
    let Connection {
        name,
        authorization_type,
        connection_arn,
        connection_state,
        creation_time,
        last_modified_time,
        last_authorized_time,
    } = summary(&it, events);
    Ok(DescribeConnectionResponse {
        name,
        description: it.description.clone(),
        authorization_type,
        auth_parameters: it.is_authorized.then(|| shown_credentials(&it)),
        connection_arn,
        connection_state,
        creation_time,
        last_modified_time,
        last_authorized_time,
    })
}

pub async fn list_connections(
    events: &EventBridge,
    call: &Call<'_>,
    input: ListConnectionsRequest,
) -> Result<ListConnectionsResponse> {
    let all = events.list_connections(&call.caller, call.region)?;
    let named = all.iter().filter(|it| has_prefix(&it.name, &input.name_prefix));
    let keyed = named.map(|it| (it.name.key(), summary(it, events)));
    let wanted = keyed.filter(|(_, it)| input.connection_state.is_none_or(|state| it.connection_state == Some(state)));
    let Page { items, next_token } = page(wanted, input.next_token, input.limit)?;
    Ok(ListConnectionsResponse { connections: Some(items), next_token })
}

pub async fn update_connection(
    events: &EventBridge,
    call: &Call<'_>,
    input: UpdateConnectionRequest,
) -> Result<UpdateConnectionResponse> {
    let updated = events.update_connection(&call.caller, call.region, input).await?;
    let Connection {
        connection_arn, connection_state, creation_time, last_modified_time, last_authorized_time, ..
    } = summary(&updated, events);
    Ok(UpdateConnectionResponse {
        connection_arn,
        connection_state,
        creation_time,
        last_modified_time,
        last_authorized_time,
    })
}

pub async fn deauthorize_connection(
    events: &EventBridge,
    call: &Call<'_>,
    input: DeauthorizeConnectionRequest,
) -> Result<DeauthorizeConnectionResponse> {
    let it = events.deauthorize_connection(&call.caller, &Name::new(call.region, &input.name)).await?;
    let Connection {
        connection_arn, connection_state, creation_time, last_modified_time, last_authorized_time, ..
    } = summary(&it, events);
    Ok(DeauthorizeConnectionResponse {
        connection_arn,
        connection_state,
        creation_time,
        last_modified_time,
        last_authorized_time,
    })
}

pub async fn delete_connection(
    events: &EventBridge,
    call: &Call<'_>,
    input: DeleteConnectionRequest,
) -> Result<DeleteConnectionResponse> {
    let deleted = events.delete_connection(&call.caller, &Name::new(call.region, &input.name)).await?;
    let Connection { connection_arn, creation_time, last_modified_time, last_authorized_time, .. } =
        summary(&deleted, events);
    let connection_state = Some(ConnectionState::Deleting);
    Ok(DeleteConnectionResponse {
        connection_arn,
        connection_state,
        creation_time,
        last_modified_time,
        last_authorized_time,
    })
}
