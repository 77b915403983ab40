//! `Fn::Cidr`: <https://docs.aws.amazon.com/AWSCloudFormation/latest/TemplateReference/intrinsic-function-reference-cidr.html>

use ipnet::IpNet;

const MAX_COUNT: usize = 256;

/// Returns the first `count` subnets of a block. Each has `bits` bits for its hosts, so 8 makes a `/24` of IPv4.
pub(crate) fn subnets(block: &str, count: &str, bits: &str) -> Result<Vec<String>, String> {
    let network: IpNet = block
        .trim()
        .parse()
        .map_err(|_| format!("Fn::Cidr needs a block such as 10.0.0.0/16, and {block} is none."))?;
    let wanted = count.trim().parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
    let wanted = wanted.ok_or_else(|| format!("Fn::Cidr makes 1 to {MAX_COUNT} subnets, not {count}."))?;
    let prefix = bits.trim().parse().ok().and_then(|bits| network.max_prefix_len().checked_sub(bits));
    let all = prefix.and_then(|prefix| network.subnets(prefix).ok()).ok_or_else(|| {
        let most = network.max_prefix_len() - network.prefix_len();
        format!("Fn::Cidr can give a subnet of {block} at most {most} bits, not {bits}.")
    })?;
    match Vec::from_iter(all.take(wanted).map(|subnet| subnet.to_string())) {
        found if found.len() == wanted => Ok(found),
        found => Err(format!("Fn::Cidr finds only {} subnets of {bits} bits in {block}, not {count}.", found.len())),
    }
}
