//! Queue URLs. Ours are `<base>/queue/<region>/<account>/<name>`; other servers' forms are understood too.

use queue::{QueueName, Refusal};

use super::Sqs;

/// The region, if the path has one, and the name.
fn split(path: &str) -> (Option<&str>, &str) {
    let mut segments = path.trim_end_matches('/').rsplit('/');
    match std::array::from_fn(|_| segments.next()) {
        [Some(name), _, region, Some("queue")] => (region, name),
        [name, ..] => (None, name.unwrap_or_default()),
    }
}

impl Sqs<'_> {
    pub(super) fn url(&self, queue: &QueueName) -> String {
        format!("{}/queue/{}/{}/{}", self.call.base_url(), queue.region(), self.account(), queue.name())
    }

    /// The request's path, if it was sent to a queue's URL.
    pub(super) fn queue_in_path(&self) -> Option<&str> {
        Some(self.call.request.uri.path()).filter(|path| path.trim_matches('/').contains('/'))
    }

    pub(super) fn region(&self) -> &str {
        self.queue_in_path().and_then(|path| split(path).0).unwrap_or(self.call.region)
    }

    /// The queue that `QueueUrl` names, or else the request's path.
    pub(super) fn queue(&self, url: Option<&str>) -> Result<QueueName, Refusal> {
        let url = url.filter(|url| !url.is_empty()).or(self.queue_in_path()).ok_or(Refusal::Missing("QueueUrl"))?;
        let path = url.split_once("://").map_or(url, |(_, rest)| rest.split_once('/').unwrap_or_default().1);
        let (region, name) = split(path);
        QueueName::new(region.unwrap_or_else(|| self.region()), name).ok_or(Refusal::NoSuchQueue)
    }
}
