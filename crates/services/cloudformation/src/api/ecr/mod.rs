//! Deploy tools ask ECR whether their stack has a repository of images. yukue runs no images, so none ever has.
//! The answer tells nothing of the server, and needs no permission.

mod model;

use aws_protocol::{ApiError, ErrorTable, Reply};
use service::{Api, Call, Handler};

pub const API: Api = Api {
    error_reply: |request, error, id| model::API.protocol(request).error(error, id),
    ..Api::of_model("ecr", &model::API, Handler::Buffered(|call| Box::pin(answer(call))))
};

async fn answer(call: &Call<'_>) -> Result<Reply, ApiError> {
    let service = call.services.get::<crate::CloudFormation>();
    let run = |operation, input| model::run(service, call, operation, input);
    service::serve(&model::API, &ErrorTable::DEFAULT, call, &run).await
}

mod operations {
    use base::Result;
    use service::Call;

    use super::model::{DescribeRepositoriesRequest, DescribeRepositoriesResponse, errors};

    pub async fn describe_repositories(
        _: &crate::CloudFormation,
        call: &Call<'_>,
        input: DescribeRepositoriesRequest,
    ) -> Result<DescribeRepositoriesResponse> {
        let (account, name) = (&call.services.node.account, input.repository_names.into_iter().flatten().next());
        let Some(name) = name else { return Ok(DescribeRepositoriesResponse { repositories: Some(Vec::new()) }) };
        Err(errors::REPOSITORY_NOT_FOUND_EXCEPTION
            .error(format!("The repository with name '{name}' does not exist in the registry with id '{account}'")))
    }
}
