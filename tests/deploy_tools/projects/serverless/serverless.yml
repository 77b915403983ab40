service: shop
provider:
  name: aws
  runtime: python3.11
  timeout: 20
  logRetentionInDays: 7
  environment:
    DONE: !Ref Done
    GREETING: ${ssm:/shop/greeting}
  iam:
    role:
      statements:
        - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt Done.Arn}
functions:
  worker:
    handler: worker/app.handler
    events:
      - sqs: {arn: !GetAtt Jobs.Arn}
      - schedule: rate(1 day)
      - httpApi: GET /status
resources:
  Resources:
    Jobs: {Type: AWS::SQS::Queue}
    Done: {Type: AWS::SQS::Queue}
  Outputs:
    JobsUrl: {Value: !Ref Jobs}
    DoneUrl: {Value: !Ref Done}
