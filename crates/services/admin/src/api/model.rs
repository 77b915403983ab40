//! The operations' inputs and outputs, which the commands and the server share. This API is not AWS's, so its model is
//! written by hand.

use broker::{Failures, Filter, PeekPage, Progress, RedrivePlan, Summary};
use cloudformation::{Change, Deployment};
use queue::Seq;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::Advanced;

/// The input of the operation at `POST /_yukue/NAME`.
pub trait Operation: Serialize + DeserializeOwned {
    const NAME: &str;
    type Output: Serialize + DeserializeOwned;
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:literal => $input:ident { $($field:ident: $type:ty),* } -> $output:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $input {
            $(pub $field: $type),*
        }

        impl Operation for $input {
            const NAME: &str = $name;
            type Output = $output;
        }
    )*};
}

// Each `queue` is a name in the signature's region.
operations! {
    "queues" => ListQueues {} -> Vec<Summary>;
    "peek" => Peek { queue: String, filter: Filter, from: Seq, limit: Option<usize> } -> PeekPage;
    "failures" => ListFailures { queue: String } -> Failures;
    "trace" => Trace { id: Uuid } -> delivery::Tree;
    /// Without a `function`, the message goes to the one that it was meant for.
    "replay" => Replay { id: Uuid, function: Option<String>, only_event: bool, debug_port: Option<u16> } -> lambda::Replay;
    "redrive" => Redrive { queue: String, redrive: broker::Redrive } -> RedrivePlan;
    "redrive-progress" => GetRedriveProgress { queue: String, id: Uuid } -> Progress;
    /// The output says for each id what has become of its message since its last redrive.
    "redrive-verdicts" => GetRedriveVerdicts { ids: Vec<Uuid> } -> Vec<delivery::Verdict>;
    /// The output is how many messages have moved.
    "redrive-cancel" => CancelRedrive { queue: String, id: Uuid } -> usize;
    "doctor" => ListFindings {} -> Vec<doctor::Finding>;
    /// It loads the handlers of one stack, or of all functions.
    "load-handlers" => LoadHandlers { stack: Option<String> } -> Vec<doctor::Finding>;
    "cluster" => DescribeCluster {} -> Option<cluster::Overview>;
    "stacks" => ListStacks {} -> Vec<cloudformation::StackStatus>;
    "stack-plan" => PlanStack { deployment: Deployment } -> cloudformation::Summary;
    "stack-deploy" => DeployStack { deployment: Deployment } -> cloudformation::Summary;
    "stack-progress" => GetStackProgress { deployment: Deployment } -> Vec<Change>;
    /// `by` is a time such as `90s` or `3d`.
    "advance-clock" => AdvanceClock { by: String } -> Advanced;
    /// The output is a link that signs its visitor in.
    "console" => GetConsoleLink {} -> String;
    /// The reply is not JSON but the backup's next bytes, and is empty after the last.
    "backup" => GetBackup { id: Uuid, from_byte: u64 } -> ();
}

/// This operation's body is a zip, and its `stack` parameter names the stack that will use it.
pub const ADD_STACK_CODE: &str = "stack-code";
/// This operation takes nothing and returns nothing.
pub const RESET: &str = "reset";
