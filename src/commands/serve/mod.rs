//! Wires the crates together, and starts them in order.

mod functions;
mod greeting;
mod leader;
mod options;
mod providers;
mod running;
mod sockets;
mod storage;
mod watch;

use std::{net::Ipv4Addr, pin::pin, sync::Arc};

use anyhow::{Context, Result};
use auth::{Access, Mode};
use broker::Broker;
use queue::Simulation;
use server::{Listener, Server};
use service::{Address, body::Budget};
use service::{Core, Restart};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    data_dir::{EndpointFile, given_root_key},
    wiring::SERVICES,
};
use leader::Leader;
pub use options::Options;
use sockets::{Sockets, bind, local_url};
use storage::Storage;

const DESCRIPTORS: u64 = 65_536;

pub fn run(mut options: Options) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    log.finish().with(Targets::new().with_target("yukue", tracing::Level::INFO)).init();
    let simulation = options.simulation()?;
    let _deleted_at_the_end = options.take_temporary_folder()?;
    // Each long poll holds a descriptor, and the usual soft limit is 1,024 or less.
    let descriptors = rlimit::increase_nofile_limit(DESCRIPTORS)?.min(DESCRIPTORS);
    // A reset ends the runtime, and with it every task and handler, so nothing of one test can reach the next.
    let mut sockets = None;
    loop {
        let serving = serve(&options, simulation, sockets, descriptors as usize);
        sockets = server::block_on(serving)??;
        if sockets.is_none() {
            return Ok(());
        }
    }
}

/// Takes the sockets from before a reset, and returns them at the next.
async fn serve(
    options: &Options,
    simulation: Option<Simulation>,
    sockets: Option<Sockets>,
    descriptors: usize,
) -> Result<Option<Sockets>> {
    let tls = options.tls()?;
    let data_dir = &options.data_dir.path;
    let is_first = sockets.is_none();
    // Certificate renewal hooks send SIGHUP out of habit, and it would end the process.
    let _hangups = tls.as_ref().map(|_| signal(SignalKind::hangup())).transpose()?;
    let providers = providers::providers(&options.services)?.into();
    let given_key = given_root_key()?;
    let Some(storage) = Storage::open(options).await? else { return Ok(None) };
    let sockets = sockets.map_or_else(|| Sockets::open(options.listen), Ok)?;
    let listener = sockets.listener()?;
    let address = listener.local_addr()?;
    let has_tls = tls.is_some();
    // The certificate is not for loopback, and handlers may not trust it. So they get a plain port of their own.
    let inner = has_tls.then(|| bind((Ipv4Addr::LOCALHOST, 0).into())).transpose()?;
    let endpoint = local_url(inner.as_ref().unwrap_or(&listener).local_addr()?, false);

    let public_url = options.public_url.clone();
    let region = options.region.clone();
    let url = public_url.as_ref().map_or_else(|| local_url(address, has_tls), ToString::to_string);
    let endpoint_file = EndpointFile { url, region: region.clone(), key_was_given: given_key.is_some() };
    let (node, root) = storage.join(options, address, given_key).await?;
    node.store
        .write_small_files(&mut || endpoint_file.write(data_dir))
        .with_context(|| format!("cannot write to {}", data_dir.display()))?;

    let node = node.simulating(simulation);
    let load_error = || storage.load_error(data_dir);
    let mode =
        if options.dev { Mode::Dev { on_loopback: address.ip().to_canonical().is_loopback() } } else { Mode::Closed };
    let access = Access::open(&node, mode, root).with_context(load_error)?;
    let broker = Arc::new(Broker::start(node.clone()).await.with_context(load_error)?);
    let budget = Arc::new(Budget::new(data_dir, descriptors));
    let address = Address { socket: address, has_tls, public_url, canonical_url: endpoint_file.url };
    let core = Core {
        definitions: SERVICES,
        node,
        access,
        broker,
        budget,
        recorder: Arc::default(),
        address,
        region,
        restart: Restart::default(),
    };
    let server = Server::new(core, console::answer, external::answer);
    let template = options.template.clone().map(|path| (path, options.stack_options.clone()));
    let leader = Leader {
        server: server.clone(),
        lambda: options.lambda(endpoint).into(),
        providers,
        log_space: options.functions.log_space,
        template,
        stop_now: Default::default(),
    };

    let max_connections = descriptors * 3 / 4;
    let inner = inner.map(|listener| Listener { listener, tls: None, is_inner: true, max_connections });
    let listeners = inner.into_iter().chain([Listener { listener, tls, is_inner: false, max_connections }]).collect();
    let watched = options.template.as_deref().filter(|_| options.dev);
    let greet = || if is_first { greeting::greet(&server.local, data_dir, watched) } else { Ok(()) };
    if let Some(cluster) = &server.local.node.cluster {
        return running::in_cluster(cluster, &leader, listeners, sockets, greet).await.map(|()| None);
    }
    let services = leader.start(server.local.node.lease()).await.with_context(load_error)?;
    // The template is deployed before the first request is taken, so that a server which answers has its stack. Only a
    // custom resource's handler can't wait for that.
    let mut deploying = pin!(leader.deploy(&services, is_first));
    let unfinished = tokio::select! {
        deployed = &mut deploying => deployed.map(|()| None)?,
        () = services.get::<cloudformation::CloudFormation>().until_a_handler_must_answer() => Some(deploying),
    };
    let deploying = async { if let Some(unfinished) = unfinished { unfinished.await } else { Ok(()) } };
    running::alone(&server, services.clone(), listeners, sockets, deploying, greet).await
}
