Transform: AWS::Serverless-2016-10-31
Parameters:
  Retention: {Type: Number}
Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: !Ref Retention
  Results:
    Type: AWS::Serverless::Application
    Properties:
      Location: results.yaml
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.11
      Handler: app.handler
      CodeUri: worker/
      Timeout: 20
      Environment:
        Variables:
          DONE: !GetAtt Results.Outputs.Url
      Policies:
        - SQSSendMessagePolicy: {QueueName: !GetAtt Results.Outputs.Name}
      Events:
        Jobs: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}
  Table:
    Type: AWS::Serverless::SimpleTable
Outputs:
  JobsUrl: {Value: !Ref Jobs}
  DoneUrl: {Value: !GetAtt Results.Outputs.Url}
