//! The services that the server has.

use service::Definition;

/// They start in this order, so each comes after those that it uses. The first gets the requests that name no service.
pub static SERVICES: &[&Definition] = &[
    &sqs::SERVICE,
    &iam::SERVICE,
    &delivery::SERVICE,
    &external::SERVICE,
    &logs::SERVICE,
    &lambda::SERVICE,
    &sns::SERVICE,
    &cloudwatch::SERVICE,
    &eventbridge::SERVICE,
    &pipes::SERVICE,
    &apigateway::SERVICE,
    &s3::SERVICE,
    &secretsmanager::SERVICE,
    &ssm::SERVICE,
    &cloudformation::SERVICE,
    &admin::SERVICE,
];
