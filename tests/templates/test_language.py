"""Loops, included files, nested templates and samconfig.toml, as `yukue deploy` finds them on disk."""

import textwrap

from templates.helpers import QUEUE, allowing, att, changed, function, notes, ref, resource, role, sam

from harness.functions import PYTHON

LOOPS = f"""
    Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
    Parameters:
      Teams: {{Type: CommaDelimitedList, Default: "tea,ice-cream"}}
    Resources:
      Fn::ForEach::Teams:
        - Team
        - !Ref Teams
        - Work&{{Team}}:
            Type: AWS::Serverless::Function
            Properties:
              Runtime: {PYTHON}
              Handler: app.handler
              CodeUri: !Sub code/${{Team}}
              Environment:
                Variables:
                  Fn::ForEach::Queues:
                    [Kind, [Jobs, Dead], {{"${{Kind}}": !GetAtt [!Sub "${{Kind}}&{{Team}}", QueueName]}}]
          Fn::ForEach::Kinds: [Kind, [Jobs, Dead], {{"${{Kind}}&{{Team}}": {{Type: AWS::SQS::Queue}}}}]
    Outputs:
      Fn::ForEach::Names: [Team, !Ref Teams, {{"Of&{{Team}}": {{Value: !Ref Team}}}}]
"""


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def test_loops_make_resources_properties_and_outputs(stack, tmp_path):
    save(tmp_path, {f"code/{team}/app.py": f"handler = lambda *_: {team!r}" for team in ["tea", "ice-cream"]})
    assert stack.deploy(LOOPS)["outputs"] == {"Oftea": "tea", "Oficecream": "ice-cream"}
    assert (stack.invoke("Worktea"), stack.invoke("Workicecream")) == ("tea", "ice-cream")
    variables = stack.configuration("Worktea")["Environment"]["Variables"]
    assert variables == {"Jobs": stack.named("Jobstea"), "Dead": stack.named("Deadtea")}
    assert "A loop makes Jobstea twice" in stack.yukue.error_output(
        *stack.command(LOOPS.replace("Kinds: [Kind, [Jobs, Dead", "Kinds: [Kind, [Jobs, Jobs"))
    )


def test_included_files_give_resources_and_values_and_a_missing_one_matters_only_if_it_is_used(stack, tmp_path):
    def include(location):
        return {"Fn::Transform": {"Name": "AWS::Include", "Parameters": {"Location": location}}}

    save(tmp_path, {"parts/queues.yaml": "More: {Type: AWS::SQS::Queue}", "parts/delay.json": "7"})
    template = sam(Jobs=resource("SQS::Queue", DelaySeconds=include("parts/delay.json")))
    template["Resources"] |= {
        "Api": resource("Serverless::Api", DefinitionBody=include("missing.yaml")),
        **include("parts/queues.yaml"),
    }
    assert "cannot read" in stack.refusal(sam(Jobs=resource("SQS::Queue", DelaySeconds=include("missing.yaml"))))
    assert changed(stack.deploy(template)) == {"Jobs", "More"} and stack.attributes("Jobs")["DelaySeconds"] == "7"


def test_a_nested_template_brings_its_own_code_and_tells_its_own_lines(stack, tmp_path):
    child = f"""\
        Transform: AWS::Serverless-2016-10-31
        Resources:
          Table: {{Type: AWS::Glue::Table}}
          Work:
            Type: AWS::Serverless::Function
            Properties: {{Runtime: {PYTHON}, Handler: app.handler, CodeUri: code}}
    """
    save(tmp_path, {"orders/template.yaml": child, "orders/code/app.py": "handler = lambda *_: 'inside'"})
    summary = stack.deploy(sam(Orders=resource("Serverless::Application", Location="orders/template.yaml")))
    assert changed(summary) == {"Orders/Work", "Orders/WorkRole"} and stack.invoke("Orders-Work") == "inside"
    assert notes(summary) == ["Orders: ./orders/template.yaml:3: Table: AWS::Glue::Table is left out."]


def test_samconfig_gives_the_name_and_parameters_that_the_command_line_does_not(stack, tmp_path):
    config = f"""
        version = 0.1
        [default.deploy.parameters]
        stack_name = "{stack.name}"
        parameter_overrides = 'A="from file" B=unused Unknown=1'
        [live.deploy.parameters]
        parameter_overrides = ["A=live", "B=live"]
    """
    save(tmp_path, {"samconfig.toml": config})
    template = {
        **sam({"A": ref("A"), "B": ref("B")}, Jobs=QUEUE),
        "Parameters": dict.fromkeys("AB", {"Type": "String"}),
    }
    plan = stack.yukue.json("deploy", stack.write(template), "-p", "B=given", "--dry-run")
    assert (plan["stack"], plan["outputs"]) == (stack.name, {"A": "from file", "B": "given"})
    assert stack.plan(template, "--config-env", "live")["outputs"] == {"A": "live", "B": "live"}


def test_a_flag_stands_in_for_an_export_and_is_remembered(stack):
    template = sam({"Mode": {"Fn::ImportValue": "elsewhere"}}, Jobs=QUEUE)
    assert "pass --import 'elsewhere=VALUE'" in stack.refusal(template)
    stack.deploy(template, "--import", "elsewhere=fast")
    assert stack.plan(template)["outputs"] == {"Mode": "fast"}


def test_a_stray_key_beside_a_sam_resources_properties_is_a_warning(stack):
    plan = stack.plan(sam(Work={**function(), "Timeout": 5}))
    assert notes(plan) == ["Work: Timeout has no effect here. Does it belong under Properties?"]


def test_nothing_that_refers_to_what_is_left_out_stops_the_rest(stack):
    api = {"Fn::Sub": "${Api}/x"}
    template = sam(
        {"Url": {"Fn::Sub": "https://${Api}.execute-api.${AWS::Region}.amazonaws.com/live"}},
        Api=resource("ApiGatewayV2::Api", Name="chat", ProtocolType="WEBSOCKET"),
        Vpc=resource("EC2::VPC"),
        Role=role(
            PermissionsBoundary=ref("AWS::NoValue"),
            Policies=[{"PolicyName": "a", "PolicyDocument": allowing("execute-api:*", Resource=api)}],
        ),
        Odd=resource("SQS::Queue", DelaySeconds=att("Api", "Delay")),
        Work=function(
            Environment={"Variables": {"NET": {"Fn::Select": [2, {"Fn::Cidr": [att("Vpc", "CidrBlock"), 4, 8]}]}}}
        ),
    )
    summary = stack.deploy(template)
    assert changed(summary) == {"Role", "Work", "WorkRole"} and "amazonaws" not in summary["outputs"]["Url"]
    assert [note.split(":")[0] for note in notes(summary)] == ["Api", "Vpc", "Odd"]


def test_strict_refuses_a_plan_with_notes_and_fails_for_a_handler_that_cannot_load(stack):
    assert "--strict allows none. Nothing was changed." in stack.refusal(
        sam(Jobs=QUEUE, Table=resource("DynamoDB::Table")), "--strict"
    )
    assert changed(stack.deploy(sam(Jobs=QUEUE), "--strict")) == {"Jobs"}
    broken = stack.command(sam(Work=function(InlineCode="import nowhere")), "--strict")
    assert "a handler can't be loaded" in stack.yukue.error_output(*broken)
