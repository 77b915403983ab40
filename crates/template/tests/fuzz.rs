use yukue_template::{Environment, Lookup, Properties, Resolver, ReturnValues, StackContext, Template};

const TEMPLATES: [&str; 4] = [
    r#"
Parameters: {Names: {Type: CommaDelimitedList, Default: "a-1,b"}}
Resources:
  Fn::Transform: {Name: AWS::Include, Parameters: {Location: !Sub "${AWS::Region}.yaml"}}
  Fn::ForEach::Queues:
    - Name
    - !Ref Names
    - Queue&{Name}:
        Type: AWS::SQS::Queue
        Properties:
          Name: !Sub "${Name}-{{resolve:ssm:/a}}-{{resolve:secretsmanager:b}}"
          Code: {Fn::ForEach::Inner: [Other, [x, y], {"${Name}${Other}": !Ref Other}]}
"#,
    r#"
Parameters:
  Stage: {Type: String, Default: dev, AllowedValues: [dev, live], MaxLength: 5, AllowedPattern: '(?!x)[\w-.]+'}
  Sizes: {Type: CommaDelimitedList, Default: "1,2"}
  Kept: {Type: "AWS::SSM::Parameter::Value<String>", Default: /kept}
Metadata: [yes, 0x1F, 017, 1_000, 1:30.5, -1.5e+3, -, "\ud83c\udf63"]# note
Rules:
  Small: {RuleCondition: !Equals [!Ref Stage, dev], Assertions: [Assert: !EachMemberIn [!Ref Sizes, [1, 2]]]}
Mappings: {Limits: {dev: {Secs: 30}}}
Conditions:
  IsLive: !Equals [!Ref Stage, live]
  IsOther: !And [!Not [!Condition IsLive], !Or [!Condition IsLive, !Equals [a, a]]]
Resources:
  Dead: {Type: AWS::SQS::Queue, Condition: IsOther, Properties: &same {Name: !Sub "${AWS::StackName}-${Stage}-${!x}"}}
  Twin: {Type: AWS::SQS::Queue, Properties: *same}
  Work:
    Type: AWS::SQS::Queue
    DependsOn: Dead
    Properties:
      Name: !Join ["-", [!Select [1, !Split [",", "a,b"]], !Select [0, !Ref Sizes], !Base64 x, !GetAtt Dead.Arn]]
      Policies: !Cidr [10.0.0.0/16, 2, 8]
      Code: !If [IsLive, !Ref "AWS::NoValue", !FindInMap [Limits, !Ref Stage, Secs]]
Outputs:
  Url: {Value: !Ref Work, Export: {Name: url}}
  Kept: {Value: !Ref Kept}
"#,
    r#"
Transform: AWS::Serverless-2016-10-31
Globals: {Function: {Runtime: python3.12, Environment: {Variables: {A: b}}}}
Resources:
  Queue: {Type: AWS::SQS::Queue}
  Worker:
    Type: AWS::Serverless::Function
    Connectors: {Out: {Properties: {Destination: {Id: Queue}, Permissions: [Write]}}}
    Properties:
      CodeUri: src/
      Handler: app.handler
      AutoPublishAlias: live
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt Queue.Arn}
      Policies: [{SQSPollerPolicy: {QueueName: q}}]
      Events:
        Work: {Type: SQS, Properties: {Queue: !GetAtt Queue.Arn, BatchSize: 5}}
        Night: {Type: Schedule, Properties: {Schedule: rate(1 day)}}
        News: {Type: SNS, Properties: {Topic: t}}
"#,
    r#"{"Resources": {"Q": {"Type": "AWS::SQS::Queue", "Properties": {"Name": {"Fn::Sub": ["${A}", {"A": {"Ref": "AWS::Region"}}]}}}}}"#,
];

struct Anything;

impl Environment for Anything {
    fn build(&self, properties: &Properties) -> yukue_template::Result<ReturnValues> {
        for name in ["Name", "Code", "Environment", "EventSourceArn", "Role", "Policies", "Targets"] {
            properties.value(name)?;
        }
        let placeholders = Some(["arn".into(), "other".into()]);
        Ok(ReturnValues { reference: "it".into(), placeholders, ..ReturnValues::default() })
    }

    fn include(&self, _: &str) -> Result<String, String> {
        Ok("Included: {Type: AWS::SQS::Queue}".into())
    }

    fn look_up(&self, service: &str, key: &str) -> Lookup {
        if service == "ssm" { Lookup::Found(key.into()) } else { Lookup::Pending }
    }
}

#[test]
fn fuzzed_templates_are_refused_or_evaluated() {
    let stack_context = StackContext { has_all_exports: true, ..StackContext::default() };
    fuzz::text(&TEMPLATES, |text| {
        let Ok(template) = Template::parse(text).and_then(|it| it.expand(&stack_context, &Anything)) else {
            return false;
        };
        template.local_files().count();
        Resolver::new(&template, &stack_context, &Anything).run().is_ok()
    });
}
