# The chart's values on this cluster. account.yaml goes over them.
sink:
  enabled: false
secrets: [snowflake]
config:
  snowflake:
    private_key_file: /secrets/snowflake/rsa_key.p8
loadgen:
  nodeSelector:
    sinkd/role: worker
  tolerations:
    - {key: sinkd/role, value: worker, effect: NoSchedule}
