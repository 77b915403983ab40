//! A cluster's nodes, databases and shards.

use std::collections::{BTreeMap, BTreeSet};

use aws_protocol::Reply;
use base::counted;
use maud::html;

use crate::{Context, Result, links, view::empty};

/// The page names this many queues of each shard.
const QUEUES_SHOWN: usize = 5;

pub fn show(ctx: &Context) -> Result<Reply> {
    let Some(cluster) = ctx.services.cluster(&ctx.caller)? else {
        let help = html! { p { "Its data is on its own disk. " code { "yukue serve --store" } " makes a node of a cluster." } };
        return Ok(ctx.page("Cluster", empty("This server runs alone", help)));
    };
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    for queue in ctx.services.broker.all_queues(&ctx.caller)? {
        queues.entry(ctx.services.node.shard_of(&queue)).or_default().push(queue);
    }
    let zones = BTreeSet::from_iter(cluster.nodes.iter().map(|node| &node.zone)).len();
    Ok(ctx.page("Cluster", html! {
        div #cluster data-live {
            div.heading {
                h1 { "Cluster" }
                p.muted { (counted(cluster.nodes.len(), "node")) " in " (counted(zones, "zone")) ". An acknowledgement means " (cluster.describe_copies()) "." }
            }
            h2 { "Nodes" }
            table #nodes {
                thead { tr { th { "Address" } th { "Zone" } th { "Role" } th.wide { "Version" } th.number { "Shards" } } }
                tbody { @for node in &cluster.nodes { tr {
                    td { (node.address) }
                    td { (node.zone.as_deref().unwrap_or("None given")) }
                    td { @if node.stands_aside { "Stands aside: it is cut off from a node or a database" } @else if !node.is_serving { "Starting or stopping" } @else if node.is_leader { "Leader" span.wide.muted { ": queues, and all other services" } } @else { "Queues" } }
                    td.wide { (node.version) }
                    td.number { (node.shards.len()) }
                } } }
            }
            h2 { "PostgreSQL" }
            table #databases {
                thead { tr { th { "Primary" } th.number { "Copies" } } }
                tbody { @for database in &cluster.databases { tr { td { (database.database) } td.number { (database.copies) } } } }
            }
            h2 { "Shards" }
            table #shards {
                thead { tr { th { "Shard" } th { "Node" } th.wide { "Zone" } th { "Queues" } } }
                tbody { @for shard in 0..cluster.shards { tr {
                    @let owner = cluster.nodes.iter().find(|node| node.shards.contains(&shard));
                    @let queues = queues.remove(&shard).unwrap_or_default();
                    td { (shard) }
                    td { (owner.map_or("Changing hands", |node| &node.address)) }
                    td.wide { (owner.and_then(|node| node.zone.as_deref()).unwrap_or_default()) }
                    td.main {
                        @for (n, queue) in queues.iter().take(QUEUES_SHOWN).enumerate() { @if n > 0 { ", " } a href=(links::queue(queue, "")) { (queue.name()) } }
                        @if queues.len() > QUEUES_SHOWN { span.muted { " and " (queues.len() - QUEUES_SHOWN) " more" } }
                    }
                } } }
            }
        }
    }))
}
