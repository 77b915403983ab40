"""Making, reading and removing topics and subscriptions."""

import json

import pytest
from events.helpers import as_texts, invalid_parameter, invalid_parameter_saying, refused_for, topic_arn

from harness.functions import ACCOUNT, function_arn, part_of, queue_arn, refused


def listed(sns, operation, member):
    return [item for page in sns.get_paginator(operation).paginate() for item in page[member]]


def test_a_new_topic_has_the_arn_and_the_attributes_that_it_has_on_aws(topic):
    attributes = topic.attributes()
    assert json.loads(attributes.pop("Policy"))["Statement"][0]["Resource"] == topic.arn == topic_arn(topic.name)
    assert json.loads(attributes.pop("EffectiveDeliveryPolicy")) == {
        "http": {
            "defaultHealthyRetryPolicy": {
                "minDelayTarget": 20,
                "maxDelayTarget": 20,
                "numRetries": 3,
                "numMaxDelayRetries": 0,
                "numNoDelayRetries": 0,
                "numMinDelayRetries": 0,
                "backoffFunction": "linear",
            },
            "disableSubscriptionOverrides": False,
            "defaultRequestPolicy": {"headerContentType": "text/plain; charset=UTF-8"},
        }
    }
    assert attributes == {
        "TopicArn": topic.arn,
        "Owner": ACCOUNT,
        "DisplayName": "",
        "SubscriptionsConfirmed": "0",
        "SubscriptionsPending": "0",
        "SubscriptionsDeleted": "0",
    }


def test_creating_a_topic_again_is_fine_unless_it_differs(events):
    topic = events.topic(Attributes={"DisplayName": "News"}, Tags=[{"Key": "team", "Value": "a"}])
    assert events.sns.create_topic(Name=topic.name)["TopicArn"] == topic.arn
    with invalid_parameter("different attributes"):
        events.sns.create_topic(Name=topic.name, Attributes={"DisplayName": "Olds"})
    with invalid_parameter("different tags"):
        events.sns.create_topic(Name=topic.name, Tags=[{"Key": "team", "Value": "b"}])
    assert topic.attributes()["DisplayName"] == "News"


def test_a_topic_may_be_created_again_with_the_very_same_request(events):
    attributes = {"DisplayName": "", "FifoTopic": "false"}
    topic = events.topic(Attributes=attributes)
    assert events.sns.create_topic(Name=topic.name, Attributes=attributes)["TopicArn"] == topic.arn


def test_topics_are_listed_by_region_in_pages_of_100(server, unique):
    sns = server.client("sns", region="ap-south-2")
    arns = sorted(sns.create_topic(Name=unique())["TopicArn"] for _ in range(101))
    assert len(sns.list_topics()["Topics"]) == 100
    assert [topic["TopicArn"] for topic in listed(sns, "list_topics", "Topics")] == arns
    assert not {topic["TopicArn"] for topic in listed(server.client("sns"), "list_topics", "Topics")} & set(arns)


def test_an_attribute_is_set_and_taken_away(topic):
    topic.api("set_topic_attributes", AttributeName="DisplayName", AttributeValue="<Tom & Jerry>")
    assert topic.attributes()["DisplayName"] == "<Tom & Jerry>"
    topic.api("set_topic_attributes", AttributeName="DisplayName", AttributeValue="")
    assert topic.attributes()["DisplayName"] == ""


def test_tags_are_added_replaced_and_removed(events):
    arn = events.topic(Tags=[{"Key": "a", "Value": "1"}, {"Key": "b", "Value": "2"}]).arn
    events.sns.tag_resource(ResourceArn=arn, Tags=[{"Key": "b", "Value": "3"}, {"Key": "c", "Value": ""}])
    events.sns.untag_resource(ResourceArn=arn, TagKeys=["a"])
    tags = events.sns.list_tags_for_resource(ResourceArn=arn)["Tags"]
    assert tags == [{"Key": "b", "Value": "3"}, {"Key": "c", "Value": ""}]


def test_the_tags_of_a_missing_topic_have_an_error_of_their_own(events, unique):
    with refused(404, "ResourceNotFound"):
        events.sns.list_tags_for_resource(ResourceArn=topic_arn(unique()))


def test_a_deleted_topic_takes_its_subscriptions_with_it(cloud, topic):
    subscription = topic.subscribe(cloud.queue())
    topic.api("delete_topic")
    for call in (topic.attributes, lambda: topic.publish("late"), lambda: topic.subscription_attributes(subscription)):
        with refused(404, "NotFound"):
            call()
    topic.sns.create_topic(Name=topic.name)
    assert topic.subscriptions() == []


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"Name": "has space"}, "1 to 256 letters"),
        ({"Name": "n" * 257}, "1 to 256 letters"),
        ({"Name": "news.fifo"}, "Set the attribute FifoTopic"),
        ({"Attributes": {"FifoTopic": "true"}}, "name ends in .fifo"),
        ({"Attributes": {"ContentBasedDeduplication": "true"}}, "only for FIFO topics"),
        ({"Attributes": {"FifoThroughputScope": "Topic"}}, "only for FIFO topics"),
        ({"Attributes": {"Colour": "red"}}, "no attribute Colour"),
        ({"Attributes": {"Policy": "{"}}, "Policy"),
        ({"Attributes": {"DeliveryPolicy": "{"}}, "DeliveryPolicy"),
        ({"Attributes": {"SignatureVersion": "3"}}, "Must be 1 or 2"),
        ({"Attributes": {"TracingConfig": "On"}}, "PassThrough or Active"),
        ({"DataProtectionPolicy": "{}"}, "DataProtectionPolicy"),
    ],
)
def test_a_topic_that_cannot_be_made_is_refused_with_the_reason(events, unique, parameters, reason):
    with invalid_parameter(reason):
        events.sns.create_topic(**{"Name": unique(), **parameters})


def test_an_operation_that_is_not_implemented_is_named(events):
    with refused_for("ListPlatformApplications", "InvalidAction"):
        events.sns.list_platform_applications()


def test_a_subscription_is_listed_and_described(cloud, topic):
    queue = cloud.queue()
    arn = topic.subscribe(queue)
    summary = {
        "SubscriptionArn": arn,
        "Owner": ACCOUNT,
        "Protocol": "sqs",
        "Endpoint": queue.arn,
        "TopicArn": topic.arn,
    }
    assert topic.subscriptions() == [summary]
    assert summary in listed(topic.sns, "list_subscriptions", "Subscriptions")
    assert topic.subscription_attributes(arn) == {
        **summary,
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
        "RawMessageDelivery": "false",
        "SubscriptionPrincipal": f"arn:aws:iam::{ACCOUNT}:root",
    }
    assert topic.attributes()["SubscriptionsConfirmed"] == "1"


def test_subscribing_again_gives_the_same_subscription_unless_it_differs(cloud, topic):
    queue = cloud.queue()
    assert topic.subscribe(queue) == topic.subscribe(queue) == topic.subscribe(queue, RawMessageDelivery="false")
    with invalid_parameter("different attributes"):
        topic.subscribe(queue, RawMessageDelivery="true")
    assert len(topic.subscriptions()) == 1


def test_a_subscription_returns_the_attributes_that_it_was_given(cloud, topic):
    attributes = as_texts({"FilterPolicy": {"a": {"b": [1]}}, "FilterPolicyScope": "MessageBody"})
    arn = topic.subscribe(cloud.queue(), **attributes)
    assert part_of(topic.subscription_attributes(arn), attributes) == attributes


def test_a_subscription_does_not_show_up_as_a_queue(server, webhook, unique):
    sns = server.client("sns", region="ap-southeast-5")
    sns.subscribe(TopicArn=sns.create_topic(Name=unique())["TopicArn"], Protocol="http", Endpoint=webhook.url)
    webhook.confirmation_requests(1)
    assert "QueueUrls" not in server.client("sqs", region="ap-southeast-5").list_queues()


@pytest.mark.parametrize(
    ("protocol", "endpoint", "reason"),
    [
        ("email", "someone@example.com", "not by email"),
        ("sqs", "orders", "ARN of this account"),
        ("sqs", function_arn("f"), "ARN of this account"),
        ("sqs", queue_arn("q").replace(ACCOUNT, "111111111111"), "ARN of this account"),
        ("sqs", queue_arn("q.fifo"), "FIFO"),
        ("lambda", queue_arn("q"), "ARN of this account"),
        ("https", "http://127.0.0.1/", "match the specified protocol"),
        ("http", "http://127.0.0.1:99999/", "Endpoint"),
    ],
)
def test_an_endpoint_that_cannot_be_delivered_to_is_refused(topic, protocol, endpoint, reason):
    with invalid_parameter(reason):
        topic.subscribe_to(protocol, endpoint)
    assert topic.subscriptions() == []


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("RawMessageDelivery", "yes", "true or false"),
        ("FilterPolicy", "{", "FilterPolicy"),
        ("FilterPolicy", '{"a": "b"}', "must be an object or an array"),
        ("FilterPolicy", '{"a": [{"sounds-like": "b"}]}', "Unrecognized match type sounds-like"),
        ("FilterPolicy", '{"a": {"b": ["c"]}}', "nested"),
        ("FilterPolicyScope", "Subject", "MessageBody or MessageAttributes"),
        ("RedrivePolicy", '{"deadLetterTargetArn": "dead"}', "standard queue"),
        ("DeliveryPolicy", '{"healthyRetryPolicy": {"numRetries": 101}}', "at most 100"),
        ("ReplayPolicy", "{}", "no archives or replays"),
    ],
)
def test_a_bad_attribute_is_refused_and_changes_nothing(topic, name, value, reason):
    arn = topic.subscribe_to("sqs", queue_arn("q"))
    before = topic.subscription_attributes(arn)
    with invalid_parameter(reason):
        topic.sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName=name, AttributeValue=value)
    assert topic.subscription_attributes(arn) == before


def test_a_function_cannot_have_raw_delivery(topic):
    with invalid_parameter("does not support raw message delivery"):
        topic.subscribe_to("lambda", function_arn("f"), RawMessageDelivery="true")


def test_a_topic_may_be_created_again_with_some_of_its_tags_or_with_a_default(events):
    tags = [{"Key": "a", "Value": "1"}, {"Key": "b", "Value": "2"}]
    topic = events.topic(Tags=tags)
    for again in [{"Tags": tags[:1]}, {"Attributes": {"FifoTopic": "false"}}]:
        assert events.sns.create_topic(Name=topic.name, **again)["TopicArn"] == topic.arn
    assert events.sns.list_tags_for_resource(ResourceArn=topic.arn)["Tags"] == tags


def test_a_tag_key_is_given_once_and_a_topic_has_at_most_50(topic):
    with invalid_parameter_saying("Duplicated keys are not allowed."):
        topic.sns.tag_resource(ResourceArn=topic.arn, Tags=[{"Key": "a", "Value": "1"}, {"Key": "a", "Value": "2"}])
    with refused(400, "TagLimitExceeded"):
        topic.sns.tag_resource(ResourceArn=topic.arn, Tags=[{"Key": str(key), "Value": ""} for key in range(51)])
    assert topic.sns.list_tags_for_resource(ResourceArn=topic.arn)["Tags"] == []


@pytest.mark.parametrize(("name", "is_fifo"), [("has space", "false"), ("news.fifo", "false"), ("news", "true")])
def test_a_bad_name_is_refused_in_the_words_of_aws(events, name, is_fifo):
    with invalid_parameter_saying("Topic Name"):
        events.sns.create_topic(Name=name, Attributes={"FifoTopic": is_fifo})


def test_an_error_has_only_a_type_a_code_and_a_message(events):
    with refused(404, "NotFound") as caught:
        events.sns.get_topic_attributes(TopicArn=topic_arn("absent"))
    assert caught.value.response["Error"] == {"Type": "Sender", "Code": "NotFound", "Message": "Topic does not exist"}


@pytest.mark.parametrize(
    ("operation", "parameters"),
    [
        ("publish", {"Message": "m"}),
        ("publish_batch", {"PublishBatchRequestEntries": [{"Id": "a", "Message": "m"}]}),
        ("subscribe", {"Protocol": "sqs", "Endpoint": queue_arn("q")}),
        ("get_topic_attributes", {}),
        ("set_topic_attributes", {"AttributeName": "DisplayName", "AttributeValue": "x"}),
        ("list_subscriptions_by_topic", {}),
        ("add_permission", {"Label": "a", "AWSAccountId": [ACCOUNT], "ActionName": ["Publish"]}),
        ("delete_topic", {}),
    ],
)
def test_a_client_of_another_region_is_refused(server, topic, operation, parameters):
    before = topic.attributes()
    with invalid_parameter_saying("TopicArn"):
        getattr(server.client("sns", region="eu-west-3"), operation)(TopicArn=topic.arn, **parameters)
    assert topic.attributes() == before


def test_what_is_no_subscriptions_arn_is_refused_in_the_words_of_aws(topic):
    for arn, message in [
        ("a:b", "SubscriptionArn Reason: An ARN must have at least 6 elements, not 2"),
        (topic.arn, "SubscriptionId"),
        ("", "SubscriptionArn Reason: no value for required parameter"),
    ]:
        with invalid_parameter_saying(message):
            topic.sns.unsubscribe(SubscriptionArn=arn)


def test_a_bad_protocol_or_endpoint_is_refused_in_the_words_of_aws(topic):
    with invalid_parameter_saying("Amazon SNS does not support this protocol string: pigeon"):
        topic.subscribe_to("pigeon", "loft")
    with invalid_parameter_saying("SQS endpoint ARN"):
        topic.subscribe_to("sqs", "orders")


def test_raw_message_delivery_is_read_in_any_case(topic):
    arn = topic.subscribe_to("sqs", queue_arn("q"), RawMessageDelivery="True")
    assert topic.subscribe_to("sqs", queue_arn("q"), RawMessageDelivery="true") == arn
    assert topic.subscription_attributes(arn)["RawMessageDelivery"] == "true"
