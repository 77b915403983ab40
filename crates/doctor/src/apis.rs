//! Finds the routes of APIs that can't do their work, or that would lose messages on AWS.

use apigateway::{Fault, FaultKind};
use base::described;

use crate::{Finding, Severity::*};

pub fn check(Fault { route, kind }: &Fault) -> Finding {
    let refused = "Its requests are answered with an error.";
    let (severity, code, problem, consequence, fix) = match kind {
        FaultKind::CannotRun(why) => {
            (Warning, "route_cannot_run", format!("can't run. {why}"), refused, "Change or remove the route.")
        }
        FaultKind::TargetMissing(arn) => {
            let problem = format!("needs {}, which does not exist.", described(arn));
            (Serious, "missing_target", problem, refused, "Create that, or change the route and deploy the API.")
        }
        FaultKind::TargetDenied(arn) => (
            Serious,
            "target_denied",
            format!("may not call {}.", described(arn)),
            refused,
            "Allow that to the integration's role, or let apigateway.amazonaws.com invoke the function.",
        ),
        FaultKind::HidesErrors => (
            Warning,
            "route_hides_errors",
            "has no integration response for the errors of its target.".into(),
            "yukue answers 502 for a message that is refused. AWS answers with a success, and the message is lost.",
            r"Add integration responses with the selection patterns 4\d{2} and 5\d{2}.",
        ),
        FaultKind::UnencodedValue => (
            Serious,
            "route_unencoded_value",
            "puts a value of the request into a form as it is.".into(),
            "A message is cut at its first &, each + becomes a space, and a client can add parameters of its own.",
            "Put $util.urlEncode(…) around the value in the mapping template.",
        ),
    };
    Finding::new(severity, code, None, [&format!("The route {route} {problem}"), consequence, fix])
}
