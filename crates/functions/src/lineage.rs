//! The loop guard. SDKs copy an invocation's trace header onto the requests that it makes, and queues keep it with
//! their messages. So a count in that header shows a function that keeps triggering itself.

use queue::Timestamp;
use uuid::Uuid;

/// AWS stops a function after about this many invocations in one chain.
const MAX_VISITS: u32 = 16;
/// Keeps the header within what a message can carry.
const MAX_FUNCTIONS: usize = 32;

/// The trace header for an invocation of `function` that the requests with these headers led to. `None` if that would
/// go round a loop once too often.
pub fn next_header<'a>(
    causes: impl IntoIterator<Item = &'a str>,
    function: Uuid,
    loops_allowed: bool,
    now: Timestamp,
) -> Option<String> {
    let mark = function.as_fields().0;
    let visits_here = |visits: &Vec<(u32, u32)>| visits.iter().find(|visit| visit.0 == mark).map_or(0, |visit| visit.1);
    let mut visits = causes.into_iter().map(visits).max_by_key(visits_here).unwrap_or_default();
    let before = visits_here(&visits);
    if before >= MAX_VISITS && !loops_allowed {
        return None;
    }
    visits.retain(|visit| visit.0 != mark);
    visits.insert(0, (mark, before.saturating_add(1)));
    let lineage = Vec::from_iter(visits.iter().take(MAX_FUNCTIONS).map(|(mark, count)| format!("{mark:08x}:{count}")));
    let (root, parent) = (fastrand::u128(..1 << 96), fastrand::u64(..));
    Some(format!("Root=1-{:08x}-{root:024x};Parent={parent:016x};Sampled=0;Lineage={}", now.secs(), lineage.join("&")))
}

fn visits(header: &str) -> Vec<(u32, u32)> {
    let lineage = header.split(';').find_map(|field| field.strip_prefix("Lineage=")).unwrap_or_default();
    let pairs = lineage.split('&').filter_map(|visit| visit.split_once(':'));
    pairs.filter_map(|(mark, count)| Some((u32::from_str_radix(mark, 16).ok()?, count.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_functions_that_call_each_other_run_sixteen_times_each() {
        let functions = [1u128, 2].map(|n| Uuid::from_u128(n << 96));
        let chain = |allowed| {
            let next = |header: &mut String, &function| {
                *header = next_header([header.as_str()], function, allowed, Timestamp(0))?;
                Some(())
            };
            functions.iter().cycle().take(100).scan(String::new(), next).count()
        };
        assert_eq!((chain(false), chain(true)), (32, 100));
    }
}
