//! Which URLs a webhook or an API destination can have, and their parts.

use std::net::IpAddr;

use hyper::Uri;

const MAX_URL_BYTES: usize = 2048;

/// Tells whether the address is link-local, a cloud's metadata service, or that of no single host.
fn is_forbidden(address: IpAddr) -> bool {
    base::is_link_local_or_metadata(address)
        || match base::unwrapped_address(address) {
            IpAddr::V4(v4) => v4.octets()[0] == 0 || v4.octets()[0] >= 224,
            IpAddr::V6(v6) => v6.is_multicast(),
        }
}

pub(crate) fn check_address(address: IpAddr) -> Result<(), String> {
    if is_forbidden(address) { Err(format!("{address} is a link-local, metadata or reserved address")) } else { Ok(()) }
}

pub fn parse(text: &str) -> Result<Uri, String> {
    let url = text.parse::<Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()));
    let url = url.filter(|_| text.len() <= MAX_URL_BYTES).ok_or("It must be a URL of at most 2048 bytes")?;
    if url.port().is_none() && !host_header(&url).ends_with(url.host().unwrap_or_default()) {
        return Err("Its port is not valid".into());
    }
    crate::host_and_port(&url).0.parse().map_or(Ok(()), check_address).map(|()| url)
}

pub(crate) fn host_header(url: &Uri) -> &str {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

/// Returns the `user:password` in a URL.
pub fn credentials(url: &Uri) -> Option<&str> {
    Some(url.authority()?.as_str().rsplit_once('@')?.0)
}

/// Returns the URL with stars in the place of its password.
pub fn masked(text: &str) -> String {
    let mask =
        |secret: &str| text.replacen(secret, &format!("{}:****", secret.split(':').next().unwrap_or_default()), 1);
    text.parse().ok().and_then(|url| credentials(&url).map(mask)).unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_and_metadata_addresses_are_forbidden_in_every_spelling() {
        let forbidden = "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 0.0.0.0 224.0.0.1 \
            255.255.255.255 fe80::1 fd00:ec2::254 fd20:ce::254 ::ffff:169.254.169.254 ::169.254.169.254 \
            64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::1 :: ff02::1";
        for address in forbidden.split_whitespace() {
            assert!(is_forbidden(address.parse().unwrap()), "{address}");
        }
        for address in ["127.0.0.1", "::1", "10.0.0.7", "192.0.2.1", "2001:db8::1", "fd12::1", "64:ff9b::c000:201"] {
            assert!(!is_forbidden(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_url_is_refused_for_its_address_or_its_port() {
        for url in ["http://169.254.169.254/x", "http://a:b@[fe80::1]:80/", "http://h:99999/", "http:///x"] {
            assert!(parse(url).is_err(), "{url}");
        }
        assert!(parse("https://user:secret@[::1]:8443/hook?a=b").is_ok());
        assert_eq!(masked("https://user:secret@h/hook"), "https://user:****@h/hook");
    }
}
