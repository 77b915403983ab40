"""SAM's policy templates and connectors, AWS's managed policies, and users in templates."""

import pytest
from botocore.exceptions import ClientError
from templates.helpers import QUEUE, allowing, arn, att, function, notes, ref, resource, role, sam

from harness.server import REGION

OF_AWS = "arn:aws:iam::aws:policy/"


def grants(document):
    def listed(value):
        return value if isinstance(value, list) else [value]

    return [(" ".join(listed(it["Action"])), *listed(it["Resource"])) for it in document["Statement"]]


def attached_document(stack, role_id):
    iam = stack.client("iam")
    [policy] = iam.list_attached_role_policies(RoleName=f"{stack.named(role_id)}-{REGION}")["AttachedPolicies"]
    return iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")["PolicyVersion"]["Document"]


def test_a_policy_template_grants_what_it_does_in_sam_even_for_a_service_that_yukue_lacks(stack):
    secrets = [arn("secretsmanager", "secret:a"), arn("secretsmanager", "secret:b")]
    policies = [
        {"SSMParameterReadPolicy": {"ParameterName": "shop/@key"}},
        {"AWSSecretsManagerGetSecretValuePolicy": {"SecretArn": secrets}},
        {"EFSWriteAccessPolicy": {"FileSystem": "fs", "AccessPoint": "ap"}},
        {"TextractPolicy": {}},
    ]
    assert notes(stack.deploy(sam(Work=function(Policies=policies)))) == []
    iam, name = stack.client("iam"), f"{stack.named('WorkRole')}-{REGION}"
    ssm, secret, files, textract = (
        iam.get_role_policy(RoleName=name, PolicyName=f"WorkRolePolicy{it}")["PolicyDocument"] for it in range(4)
    )
    assert grants(ssm) == [
        ("ssm:DescribeParameters", "*"),
        ("ssm:GetParameters ssm:GetParameter ssm:GetParametersByPath", arn("ssm", "parameter/shop/@key")),
    ]
    assert grants(secret) == [("secretsmanager:GetSecretValue", *secrets)]
    assert files["Statement"][0]["Condition"] == {
        "StringEquals": {"elasticfilesystem:AccessPointArn": [arn("elasticfilesystem", "access-point/ap")]}
    }
    assert grants(textract) == [("textract:*", "*")]


def test_a_policy_template_needs_each_of_its_parameters(stack):
    template = sam(Work=function(Policies=[{"DynamoDBStreamReadPolicy": {"TableName": "orders"}}]))
    assert "DynamoDBStreamReadPolicy needs a StreamName" in stack.refusal(template)


MACHINE = arn("states", "stateMachine:flow")


@pytest.mark.parametrize(
    "destination, expected",
    [
        ({"Type": "AWS::SNS::Topic", "Arn": arn("sns", "news")}, [("sns:Publish", arn("sns", "news"))]),
        ({"Id": "Bus"}, [("events:PutEvents", None)]),
        (
            {"Type": "AWS::Serverless::StateMachine", "Arn": MACHINE, "Name": "flow"},
            [
                ("states:StartExecution states:StartSyncExecution", MACHINE),
                ("states:StopExecution", arn("states", "execution:flow:*")),
            ],
        ),
    ],
    ids=["topic", "bus", "state machine"],
)
def test_a_connector_grants_to_a_role_by_its_name_and_can_be_depended_on(stack, destination, expected):
    source = {"Type": "AWS::Lambda::Function", "RoleName": ref("Role")}
    connector = resource("Serverless::Connector", Source=source, Destination=destination, Permissions=["Write"])
    bus = resource("Events::EventBus", Name="shop")
    template = sam({"Bus": att("Bus")}, Role=role(), Bus=bus, Out=connector, Queue={**QUEUE, "DependsOn": "Out"})
    bus_arn = stack.deploy(template)["outputs"]["Bus"]
    assert grants(attached_document(stack, "Role")) == [(actions, on or bus_arn) for actions, on in expected]


def test_a_connector_reaches_a_queue_by_its_arn_and_url(stack):
    source = {"Type": "AWS::SNS::Topic", "Arn": ref("Topic")}
    destination = {"Type": "AWS::SQS::Queue", "Arn": att("Queue"), "QueueUrl": ref("Queue")}
    template = sam(
        {"Topic": ref("Topic")},
        Topic=resource("SNS::Topic", Subscription=[{"Protocol": "sqs", "Endpoint": att("Queue")}]),
        Queue=QUEUE,
        Fan=resource("Serverless::Connector", Source=source, Destination=destination, Permissions=["Write"]),
    )
    stack.client("sns").publish(TopicArn=stack.deploy(template)["outputs"]["Topic"], Message="news")
    assert stack.queue("Queue").take_json()["Message"] == "news"


def key_of(stack, user):
    key = stack.client("iam").create_access_key(UserName=user)["AccessKey"]
    return key["AccessKeyId"], key["SecretAccessKey"]


def is_allowed(call, **parameters):
    try:
        call(**parameters)
    except ClientError as error:
        assert "AccessDenied" in error.response["Error"]["Code"]
        return False
    return True


@pytest.mark.parametrize(
    "name, expected", [("ReadOnlyAccess", [True, False, True]), ("PowerUserAccess", [True, True, False])]
)
def test_a_broad_managed_policy_grants_what_it_does_on_aws_and_no_backup(stack, yukue, name, expected):
    user = resource("IAM::User", UserName=stack.name, ManagedPolicyArns=[OF_AWS + name])
    assert notes(stack.deploy(sam(User=user, Queue=QUEUE))) == []
    key, url = key_of(stack, stack.name), stack.queue("Queue").url
    sqs, iam = stack.client("sqs", key=key), stack.client("iam", key=key)
    sends = is_allowed(sqs.send_message, QueueUrl=url, MessageBody="a")
    assert [is_allowed(sqs.list_queues), sends, is_allowed(iam.list_users)] == expected
    variables = dict(zip(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], key, strict=True))
    assert "not authorized" in yukue.error_output("backup", "copy", variables=variables)


def test_a_user_gets_policies_in_every_way_and_goes_with_the_stack(stack):
    document, iam = allowing("sqs:ListQueues", Resource="*"), stack.client("iam")
    template = sam(
        {"Arn": att("User")},
        User=resource(
            "IAM::User", UserName=stack.name, Path="/ci/", Policies=[{"PolicyName": "a", "PolicyDocument": document}]
        ),
        Own=resource("IAM::UserPolicy", UserName=ref("User"), PolicyName="b", PolicyDocument=document),
        Listed=resource("IAM::Policy", Users=[ref("User"), "absent"], PolicyName="c", PolicyDocument=document),
        Managed=resource("IAM::ManagedPolicy", Users=[ref("User")], PolicyDocument=document),
    )
    summary = stack.deploy(template)
    assert notes(summary) == ["Listed: The user absent is not here, and is left out."]
    assert summary["outputs"]["Arn"] == iam.get_user(UserName=stack.name)["User"]["Arn"]
    assert iam.list_user_policies(UserName=stack.name)["PolicyNames"] == ["a", "b", "c"]
    assert len(iam.list_attached_user_policies(UserName=stack.name)["AttachedPolicies"]) == 1
    assert is_allowed(stack.client("sqs", key=key_of(stack, stack.name)).list_queues)
    stack.deploy(sam(Queue=QUEUE))
    with pytest.raises(iam.exceptions.NoSuchEntityException):
        iam.get_user(UserName=stack.name)
