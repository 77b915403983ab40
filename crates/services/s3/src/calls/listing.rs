//! Listing a bucket's objects, a page at a time.

use auth::Caller;
use base::Result;
use policy::Key;

use crate::{Bucket, Object, S3};

const NAMES_PER_PAGE: usize = 256;

#[derive(Default)]
pub struct ListOptions<'a> {
    pub prefix: &'a str,
    /// Keys that have this after the prefix are rolled up into a common prefix.
    pub delimiter: Option<&'a str>,
    /// The page starts after this key or common prefix.
    pub after: &'a str,
    pub limit: usize,
}

#[derive(Default)]
pub struct Page {
    pub objects: Vec<Object>,
    pub common_prefixes: Vec<String>,
    /// If another page follows, this is the last key or common prefix of this one.
    pub next: Option<String>,
}

impl ListOptions<'_> {
    pub(crate) fn common_prefix_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        let delimiter = self.delimiter.filter(|delimiter| !delimiter.is_empty())?;
        Some(&key[..self.prefix.len() + key.strip_prefix(self.prefix)?.find(delimiter)? + delimiter.len()])
    }
}

impl S3 {
    pub async fn list_objects(&self, caller: &Caller, bucket: &str, options: &ListOptions<'_>) -> Result<Page> {
        self.list_by_action(caller, "s3:ListBucket", bucket, options).await
    }

    pub(crate) async fn list_by_action(
        &self,
        caller: &Caller,
        action: &str,
        bucket: &str,
        options: &ListOptions<'_>,
    ) -> Result<Page> {
        let mut context = vec![(Key::Prefix, options.prefix)];
        context.extend(options.delimiter.map(|delimiter| (Key::Delimiter, delimiter)));
        self.page(&*self.bucket_in_context(caller, action, bucket, None, &context)?, options).await
    }

    pub(crate) async fn page(&self, bucket: &Bucket, options: &ListOptions<'_>) -> Result<Page> {
        let mut page = Page::default();
        let mut last = options.after.to_owned();
        let mut after = bucket.manifest_name(&last);
        let prefix = bucket.manifest_name(options.prefix);
        let key_start = bucket.manifest_name("").len();
        loop {
            let names = self.blobs().page(&prefix, &after, NAMES_PER_PAGE).await?;
            let Some((final_name, _)) = names.last() else { return Ok(page) };
            for (name, _) in &names {
                let key = &name[key_start..];
                let common_prefix = options.common_prefix_of(key);
                if common_prefix == Some(&last) {
                    continue;
                }
                let Some(object) = self
                    .read_json::<Object>(name)
                    .await?
                    .filter(|object| !bucket.has_expired(object, &self.node.clock))
                else {
                    continue;
                };
                if page.objects.len() + page.common_prefixes.len() == options.limit {
                    return Ok(Page { next: (options.limit > 0).then_some(last), ..page });
                }
                last = common_prefix.unwrap_or(key).into();
                match common_prefix {
                    Some(common_prefix) => page.common_prefixes.push(common_prefix.into()),
                    None => page.objects.push(object),
                }
            }
            after.clone_from(final_name);
            // The other keys of a common prefix that has been listed need not be read.
            if options.common_prefix_of(&after[key_start..]) == Some(&last) {
                after = after.max(bucket.manifest_name(&format!("{last}{}", char::MAX)));
            }
        }
    }
}
