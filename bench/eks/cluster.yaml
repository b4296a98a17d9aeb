# The scripts read the name, the region and the workers' maxSize from here.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: sinkd-bench
  # Use your Snowflake account's.
  region: us-west-2
  version: "1.34"

vpc:
  # Snowflake's allowlist needs fixed addresses, and a large run is too much for one gateway.
  nat:
    gateway: HighlyAvailable

managedNodeGroups:
  - name: system
    instanceType: m7g.large
    amiFamily: AmazonLinux2023
    privateNetworking: true
    minSize: 1
    desiredCapacity: 1
    maxSize: 1

  - name: workers
    # lib/nodes.sh has this type's size.
    instanceType: m7g.8xlarge
    amiFamily: AmazonLinux2023
    privateNetworking: true
    minSize: 0
    desiredCapacity: 0
    maxSize: 15
    labels:
      sinkd/role: worker
    taints:
      - {key: sinkd/role, value: worker, effect: NoSchedule}
