//! Reads what a template takes from Parameter Store, Secrets Manager and buckets. No URL is ever dialled.

use auth::Caller;
use base::{Error, Result};
use hyper::Uri;
use percent_encoding::percent_decode_str;
use s3::S3;
use secretsmanager::SecretsManager;
use service::{Services, resource::StackBuilder};
use ssm::ParameterStore;
use template::Lookup;

use super::{Server, Target};

impl Target<'_> {
    pub(super) fn look_up(&self, builder: &StackBuilder, service: &str, key: &str) -> Lookup {
        let region = &self.stack.name.region;
        if let Some(value) = lambda::resources::public_parameter(region, key) {
            return Lookup::Found(value);
        }
        let Some(Server { services, caller, reviewed_values, .. }) = &self.server else { return Lookup::Missing };
        if let Some(value) = reviewed_values.get(key).filter(|_| service == "ssm") {
            return Lookup::Found(value.clone());
        }
        let (ids, found) = if service == "secretsmanager" {
            let found = services.get::<SecretsManager>().resolve(caller, region, key);
            (secretsmanager::resources::secret_ids(region, key), found.map(|value| (value, true)))
        } else {
            let found = services.get::<ParameterStore>().resolve(caller, region, key);
            (vec![ssm::resources::parameter_id(region, key)], found.map(|it| (it.value, it.is_secure)))
        };
        let in_template = builder.resources(|it| ids.contains(&it.physical_id()).then(|| builder.is_settled(it)));
        match found {
            _ if in_template.contains(&false) => Lookup::Pending,
            Err(Error::NotFound(_)) if !in_template.is_empty() => Lookup::Pending,
            Err(Error::NotFound(_)) => Lookup::Missing,
            // A database that is left out has a stand-in for the ARN of its secret.
            Err(_) if builder.has_placeholder(key) => Lookup::Missing,
            Err(error) => Lookup::Refused(error.to_string()),
            Ok((_, true)) if service == "ssm" => {
                Lookup::Refused("It is a SecureString, which needs ssm-secure.".into())
            }
            Ok((value, is_secret)) => {
                if is_secret {
                    self.design.borrow_mut().secrets.add(&value);
                }
                Lookup::Found(value)
            }
        }
    }

    /// The thread waits for the server's runtime, which is not its own.
    pub(super) fn read_file(&self, url: &str) -> Result<String> {
        let Some(Server { services, caller, runtime, .. }) = &self.server else { return Err(in_no_bucket(url)) };
        runtime.block_on(read_template(services, caller, url))
    }
}

fn in_no_bucket(url: &str) -> Error {
    Error::NotFound(format!("{url} is in no bucket of this server."))
}

/// Fails with [`Error::NotFound`] only if the URL names no bucket that is here.
pub async fn read_template(services: &Services, caller: &Caller, url: &str) -> Result<String> {
    let s3 = services.get::<S3>();
    let (bucket, key) = object_at(url, &|name| s3.has_bucket(name)).ok_or_else(|| in_no_bucket(url))?;
    let bytes =
        s3.read_object(caller, &bucket, &key, template::MAX_BYTES as u64).await.map_err(|error| match error {
            Error::Denied(_) | Error::Hinted { .. } | Error::Unavailable(_) => error,
            _ => Error::invalid(format!("s3://{bucket}/{key} can't be read. {error}")),
        })?;
    let text = std::str::from_utf8(&bytes).map_err(|_| Error::invalid(format!("s3://{bucket}/{key} is not UTF-8.")))?;
    Ok(text.into())
}

/// Returns the bucket and the key in a URL of S3, whether its host is AWS's or this server's.
fn object_at(url: &str, has_bucket: &dyn Fn(&str) -> bool) -> Option<(String, String)> {
    let object = |(bucket, key): (&str, &str)| has_bucket(bucket).then(|| (bucket.to_owned(), key.to_owned()));
    if let Some(rest) = url.strip_prefix("s3://") {
        return object(rest.split_once('/')?);
    }
    let url: Uri = url.replace(' ', "%20").parse().ok()?;
    let (host, path) = (url.host()?, percent_decode_str(url.path().strip_prefix('/')?).decode_utf8().ok()?);
    let in_host = |at| object((&host[..at], &path));
    match host.rfind(".s3.").or_else(|| host.rfind(".s3-")) {
        Some(at) => in_host(at),
        None => {
            path.split_once('/').and_then(object).or_else(|| host.match_indices('.').find_map(|(at, _)| in_host(at)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_an_objects_url_names_it() {
        for url in [
            "s3://my.files/a/b c",
            "https://s3.amazonaws.com/my.files/a/b%20c",
            "https://s3.eu-west-1.amazonaws.com/my.files/a/b c?versionId=null",
            "https://s3-eu-west-1.amazonaws.com/my.files/a/b%20c",
            "https://my.files.s3.eu-west-1.amazonaws.com/a/b%20c",
            "http://127.0.0.1:9324/my.files/a/b%20c",
            "http://my.files.localhost:9324/a/b%20c",
        ] {
            assert_eq!(object_at(url, &|name| name == "my.files"), Some(("my.files".into(), "a/b c".into())), "{url}");
        }
    }

    #[test]
    fn a_bucket_in_awss_host_is_not_mistaken_for_a_folder() {
        assert_eq!(object_at("https://other.s3.amazonaws.com/files/key", &|name| name == "files"), None);
    }
}
