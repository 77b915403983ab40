Transform: AWS::Serverless-2016-10-31
Description: An order goes from an HTTP request through a queue, a function and a bus into a second queue.

Globals:
  Function:
    Runtime: python3.13
    CodeUri: code
    Timeout: 10

Resources:
  Accept:
    Type: AWS::Serverless::Function
    Properties:
      Handler: checkout.accept
      FunctionUrlConfig:
        AuthType: NONE
      Environment:
        Variables:
          QUEUE_URL: !Ref Orders
      Policies:
        - SQSSendMessagePolicy:
            QueueName: !GetAtt Orders.QueueName

  Orders:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 60
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 2
      Tags:
        # Here a failed order returns within seconds. AWS ignores the tag, and waits out the visibility timeout.
        - Key: yukue:backoff
          Value: 1s..2s

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600

  Charge:
    Type: AWS::Serverless::Function
    Properties:
      Handler: checkout.charge
      Environment:
        Variables:
          BUS: !Ref Shop
      Policies:
        - EventBridgePutEventsPolicy:
            EventBusName: !Ref Shop
      Events:
        Orders:
          Type: SQS
          Properties:
            Queue: !GetAtt Orders.Arn
            BatchSize: 1

  Shop:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Sub ${AWS::StackName}-Shop

  Paid:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: !Ref Shop
      EventPattern:
        detail-type: [OrderPaid]
      Targets:
        - Id: Parcels
          Arn: !GetAtt Parcels.Arn
          InputPath: $.detail

  Parcels:
    Type: AWS::SQS::Queue

  ParcelsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Parcels]
      PolicyDocument:
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Parcels.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !GetAtt Paid.Arn}

Outputs:
  Url:
    Value: !GetAtt AcceptUrl.FunctionUrl
