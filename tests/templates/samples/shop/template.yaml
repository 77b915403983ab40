AWSTemplateFormatVersion: 2010-09-09
Transform:
  - AWS::LanguageExtensions
  - AWS::Serverless-2016-10-31
Description: >
  A shop: an API takes orders, a topic fans them out, and a worker ships them.

Parameters:
  Stage:
    Type: String
    Default: dev
    AllowedValues: [dev, prod]
  Attempts:
    Type: Number
    Default: 2
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
  PagerTopic:
    Type: String
    Default: arn:aws:sns:us-east-1:123456789012:pager

Mappings:
  Stages:
    dev: {Memory: 256, Level: DEBUG}
    prod: {Memory: 1024, Level: INFO}

Conditions:
  IsProd: !Equals [!Ref Stage, prod]

Globals:
  Function:
    Runtime: python3.13
    Handler: app.handler
    Timeout: 3
    MemorySize: !FindInMap [Stages, !Ref Stage, Memory]
    Architectures: [arm64]
    Tracing: Active
    AutoPublishAlias: live
    DeploymentPreference:
      Type: !If [IsProd, Canary10Percent5Minutes, AllAtOnce]
    LoggingConfig:
      LogFormat: JSON
      ApplicationLogLevel: !FindInMap [Stages, !Ref Stage, Level]
    Layers:
      - !Ref Shared
    Environment:
      Variables:
        TABLE: !Ref Orders
        RETRIES: 3
        VERBOSE: true
    Tags:
      team: shop
  Api:
    TracingEnabled: true
    Cors: "'*'"

Resources:
  Shared:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: shared/
      CompatibleRuntimes: [python3.13]
      RetentionPolicy: Delete

  Orders:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      StreamSpecification: {StreamViewType: NEW_IMAGE}

  Key:
    Type: AWS::KMS::Key
    Properties:
      EnableKeyRotation: true

  Placed:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: alias/aws/sns
      Subscription:
        - {Protocol: email, Endpoint: shop@example.com}

  Work:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 3
      KmsMasterKeyId: !Ref Key
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt Dead.Arn
        maxReceiveCount: !Ref Attempts

  Dead:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: True

  Shipped:
    Type: AWS::SQS::Queue

  WorkSubscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref Placed
      Protocol: sqs
      Endpoint: !GetAtt Work.Arn
      RawMessageDelivery: true
      FilterPolicyScope: MessageBody
      FilterPolicy:
        amount: [{numeric: [">", 0]}]

  WorkPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Work]
      PolicyDocument:
        Version: 2012-10-17
        Statement:
          - Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Work.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !Ref Placed}

  Receipts:
    Type: AWS::S3::Bucket
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}

  Front:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: api/
      FunctionUrlConfig: {AuthType: NONE}
      Environment:
        Variables:
          TOPIC: !Ref Placed
      Policies:
        - AWSXRayDaemonWriteAccess
        - DynamoDBCrudPolicy: {TableName: !Ref Orders}
        - SNSPublishMessagePolicy: {TopicName: !GetAtt Placed.TopicName}
      Events:
        Api:
          Type: Api
          Properties: {Path: /orders, Method: post, RestApiId: !Ref FrontApi}
        Health:
          Type: Api
          Properties: {Path: /health, Method: get}
        Any:
          Type: HttpApi

  FrontApi:
    Type: AWS::Serverless::Api
    Properties:
      StageName: !Ref Stage

  Worker:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: worker/
      ReservedConcurrentExecutions: !If [IsProd, 20, !Ref AWS::NoValue]
      VpcConfig:
        SubnetIds: !Ref Subnets
        SecurityGroupIds: []
      Environment:
        Variables:
          SHIPPED: !Ref Shipped
          RECEIPTS: !Ref Receipts
      Policies:
        - SQSSendMessagePolicy: {QueueName: !GetAtt Shipped.QueueName}
        - S3WritePolicy: {BucketName: !Ref Receipts}
        - Statement:
            - {Effect: Allow, Action: [kms:Decrypt], Resource: !GetAtt Key.Arn}
      Events:
        In:
          Type: SQS
          Properties:
            Queue: !GetAtt Work.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  Report:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: worker/
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt Dead.Arn}
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 600
        DestinationConfig:
          OnSuccess: {Type: SNS}
          OnFailure: {Type: SQS, Destination: !GetAtt Dead.Arn}
      Events:
        Nightly:
          Type: Schedule
          Properties:
            Schedule: cron(0 3 1 1 ? 2199)
            Enabled: false
            Input: '{"Records": []}'
            RetryPolicy: {MaximumRetryAttempts: 2}
            DeadLetterConfig: {Type: SQS}
        Weekly:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: cron(0 9 ? * MON *)
            ScheduleExpressionTimezone: Asia/Tokyo
            State: DISABLED
            StartDate: "2030-01-01T00:00:00.000Z"
            FlexibleTimeWindow: {Mode: FLEXIBLE, MaximumWindowInMinutes: 5}
        Notice:
          Type: SNS
          Properties:
            Topic: !Ref Placed
            FilterPolicy: {kind: [refund]}
        Buffered:
          Type: SNS
          Properties:
            Topic: !Ref Placed
            FilterPolicy: {kind: [audit]}
            SqsSubscription: true
        Changes:
          Type: DynamoDB
          Properties: {Stream: !GetAtt Orders.StreamArn, StartingPosition: LATEST}
        Upload:
          Type: S3
          Properties: {Bucket: !Ref Receipts, Events: "s3:ObjectCreated:*", Filter: {S3Key: {Rules: [{Name: suffix, Value: .csv}]}}}
        Bus:
          Type: EventBridgeRule
          Properties:
            Pattern: {source: [shop]}

  Ledger:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: java21
      Handler: shop.Ledger::handleRequest
      CodeUri: target/ledger.jar
      Events:
        In:
          Type: SQS
          Properties: {Queue: !GetAtt Shipped.Arn}

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${Worker}
      RetentionInDays: 14

  DeadAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt Dead.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref PagerTopic]

  ApiAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref FrontApi}]
      Statistic: Sum
      Period: "300"
      EvaluationPeriods: "1"
      Threshold: "1.5"
      ComparisonOperator: GreaterThanOrEqualToThreshold

Outputs:
  Api:
    Value: !Sub https://${ServerlessRestApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/${FrontApi.Stage}/
  Host:
    Value: !Select [2, !Split [/, !GetAtt FrontUrl.FunctionUrl]]
  Worker:
    Value: !Ref Worker.Alias
  Reports:
    Value: !Ref Report.DestinationTopic
