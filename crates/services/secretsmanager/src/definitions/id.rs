//! The ways to name a secret: by its name, its ARN or that without its suffix, and in a template's dynamic reference.

use base::{Arn, Error, Name, Result};

use super::password::random_below;

const SUFFIX_CHARS: usize = 6;
const SUFFIX_ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Returns the end of an ARN, which tells a secret from an earlier one of its name.
pub fn suffix_from(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().take(SUFFIX_CHARS).map(|it| char::from(SUFFIX_ALPHABET[it % SUFFIX_ALPHABET.len()])).collect()
}

pub fn random_suffix() -> String {
    suffix_from(std::iter::repeat_with(|| random_below(SUFFIX_ALPHABET.len())))
}

/// A name or an ARN as a client gave it, and the region in which it asked.
#[derive(Clone, Copy)]
pub struct SecretId<'a> {
    pub region: &'a str,
    pub text: &'a str,
}

impl<'a> SecretId<'a> {
    pub fn of(name: &'a Name) -> Self {
        Self { region: &name.region, text: &name.name }
    }

    /// Returns the names that it can mean, each with the suffix that the secret must then have. The likelier is first.
    pub fn candidates(self) -> Vec<(Name, Option<&'a str>)> {
        let Some(arn) = Arn::parse(self.text) else { return vec![(Name::new(self.region, self.text), None)] };
        let is_of_secret = arn.service == "secretsmanager" && base::is_region(arn.region);
        let Some(rest) = arn.resource.strip_prefix("secret:").filter(|_| is_of_secret) else { return Vec::new() };
        let whole = rest.rsplit_once('-').filter(|(_, suffix)| suffix.len() == SUFFIX_CHARS);
        let whole = whole.map(|(name, suffix)| (Name::new(arn.region, name), Some(suffix)));
        whole.into_iter().chain([(Name::new(arn.region, rest), None)]).collect()
    }
}

/// The parts of `secret-id:SecretString:json-key:version-stage:version-id`. An empty part counts as left out.
pub struct Reference<'a> {
    pub secret_id: &'a str,
    pub json_key: Option<&'a str>,
    pub stage: Option<&'a str>,
    pub version_id: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        /// A secret's ARN has this many colons of its own.
        const COLONS_IN_ARN: usize = 6;
        let own_colons = if text.starts_with("arn:") { COLONS_IN_ARN } else { 0 };
        let (secret_id, rest) = text.split_at(text.match_indices(':').nth(own_colons).map_or(text.len(), |(at, _)| at));
        let mut parts = rest.split(':').skip(1).map(|part| Some(part).filter(|part| !part.is_empty()));
        let [kind, json_key, stage, version_id] = std::array::from_fn(|_| parts.next().flatten());
        if secret_id.is_empty() || kind.is_some_and(|kind| kind != "SecretString") || parts.next().is_some() {
            let form = "secret-id:SecretString:json-key:version-stage:version-id";
            return Err(Error::invalid(format!("A reference to a secret has the form {form}.")));
        }
        if stage.is_some() && version_id.is_some() {
            return Err(Error::invalid("A reference to a secret has a version-stage or a version-id, not both."));
        }
        Ok(Self { secret_id, json_key, stage, version_id })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:secretsmanager:local:000000000000:secret:shop-AbC123";

    fn parts(text: &str) -> Option<[&str; 4]> {
        let it = Reference::parse(text).ok()?;
        Some([Some(it.secret_id), it.json_key, it.stage, it.version_id].map(Option::unwrap_or_default))
    }

    #[test]
    fn a_reference_can_leave_out_any_part_but_the_secret() {
        assert_eq!(parts("shop"), Some(["shop", "", "", ""]));
        assert_eq!(parts("shop::::"), Some(["shop", "", "", ""]));
        assert_eq!(parts("shop:SecretString:key:AWSPREVIOUS"), Some(["shop", "key", "AWSPREVIOUS", ""]));
        assert_eq!(parts(ARN), Some([ARN, "", "", ""]));
        assert_eq!(parts(&format!("{ARN}:SecretString:key::id")), Some([ARN, "key", "", "id"]));
        for wrong in ["", ":SecretString", "shop:SecretBinary", "shop:::::more", "shop:::stage:id"] {
            assert_eq!(parts(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn an_arn_names_a_secret_with_or_without_a_suffix() {
        let candidates = SecretId { region: "other", text: ARN }.candidates();
        assert_eq!(
            candidates,
            [(Name::new("local", "shop"), Some("AbC123")), (Name::new("local", "shop-AbC123"), None)]
        );
    }
}
