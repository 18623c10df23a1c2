unit_tests += {
  'metrics': [files('metrics_test.c', '../../../cli/monitor/metrics.c'), [role]],
}
