//! Setting a bucket's notifications, and handing its events to the delivery engine.

use auth::{Caller, ServicePrincipal};
use base::Result;
use delivery::{Address, Destination, Fate, Prepared, Producer, Route, SUBJECT_ATTRIBUTE, Sender};
use queue::{Draft, EventSource, RawAttributes};
use uuid::Uuid;

use crate::{
    Bucket, S3,
    definitions::{
        event::{Requester, S3_PRINCIPAL, test_message},
        notifications::{Notifications, invalid},
    },
};

const SUBJECT: &str = "Amazon S3 Notification";

fn sender(bucket_arn: String) -> Sender {
    Sender::Service(ServicePrincipal::new(S3_PRINCIPAL, bucket_arn))
}

impl S3 {
    /// `new` has the error of a configuration that could not be read, which only a caller with the permission is told.
    pub(crate) async fn set_notifications(
        &self,
        by: Requester<'_>,
        name: &str,
        new: Result<Notifications>,
        skips_validation: bool,
    ) -> Result<()> {
        let bucket = self.bucket(by.caller, "s3:PutBucketNotification", name, None)?;
        let new = new?;
        new.check(&bucket.region)?;
        if !skips_validation {
            self.validate_destinations(by, &bucket, &new).await?;
        }
        let set = |bucket: &mut Bucket| {
            bucket.notifications = new;
            Ok(())
        };
        self.update(&bucket, set).await
    }

    /// Checks that S3 may deliver to each destination, and sends each queue and topic a test event.
    async fn validate_destinations(&self, by: Requester<'_>, bucket: &Bucket, new: &Notifications) -> Result<()> {
        let s3 = sender(bucket.arn()).caller(&self.access);
        let mut to_test = Vec::new();
        for to in new.all.iter().map(|notification| &notification.to) {
            let arn = to.arn(&self.node.account);
            let refusal = |hint| invalid("Unable to validate the following destination configurations").with_hint(hint);
            if !self.engine.exists(to) {
                return Err(refusal(format!("{arn} does not exist.")));
            } else if !self.engine.may_deliver(&s3, &Address::Local(to.clone())) {
                return Err(refusal(format!("The policy of {arn} must allow {S3_PRINCIPAL} for {}.", bucket.arn())));
            } else if !matches!(to, Destination::Function(_)) && !to_test.contains(to) {
                to_test.push(to.clone());
            }
        }
        for to in to_test {
            let id = self.engine.new_event_id(EventSource::Bucket, &bucket.arn());
            self.notify(id, bucket.arn(), to, test_message(bucket, by.request_id, self.node.clock.now()), None).await?;
        }
        Ok(())
    }

    /// Returns once the message is durable at its destination, or else in `yukue.undelivered`.
    pub(super) async fn notify(
        &self,
        id: Uuid,
        bucket_arn: String,
        to: Destination,
        message: String,
        trace_header: Option<String>,
    ) -> Result<Fate> {
        let mut draft = Draft::json(message);
        if let Destination::Topic(_) = to {
            draft.attributes = RawAttributes::of_texts([(SUBJECT_ATTRIBUTE, "String", SUBJECT)]);
        }
        let item = Prepared { id, trace_header, drafts: vec![draft], follows_a_failure: false };
        // As on AWS, the default bus needs no policy to take a service's events.
        let sender = if let Destination::Bus(_) = to { Sender::Server } else { sender(bucket_arn.clone()) };
        let route = Route::new(bucket_arn, sender, Address::Local(to));
        Ok(self.engine.deliver_one(&route, &item).await?)
    }
}

impl Producer for S3 {
    fn find(&self, is_it: &dyn Fn(&str) -> bool) -> Option<(String, Vec<Address>)> {
        let bucket = self.buckets.list("").into_iter().find(|bucket| is_it(&bucket.arn()))?;
        let bus = bucket.notifications.to_event_bus.then(|| Destination::default_bus(&bucket.region));
        let destinations = bucket.notifications.all.iter().map(|it| it.to.clone()).chain(bus);
        Some((bucket.arn(), destinations.map(Address::Local).collect()))
    }

    fn routes(&self, caller: &Caller) -> Vec<Route> {
        let mut routes = Vec::new();
        for bucket in self.buckets.list("").iter().filter(|_| caller.may("s3:ListAllMyBuckets", &"*")) {
            let addresses = bucket.notifications.all.iter().map(|it| Address::Local(it.to.clone()));
            routes.extend(addresses.map(|to| Route::new(bucket.arn(), sender(bucket.arn()), to)));
        }
        routes
    }
}
