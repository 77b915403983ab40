Resources:
  Done:
    Type: AWS::SQS::Queue
Outputs:
  Url: {Value: !Ref Done}
  Name: {Value: !GetAtt Done.QueueName}
