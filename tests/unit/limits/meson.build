unit_tests += {
  'control': [files('control_test.c', '../net/namespace.c', '../../../role/control.c'), [config]],
  'grants': [files('grants_test.c', '../../../cli/supervisor/grants.c'), [config]],
  'limit': [files('limit_test.c', '../config/fixture.c'), [config]],
  'ledger': [files('ledger_test.c', '../config/fixture.c', '../../../role/ledger.c',
    '../../../role/window.c'), [config, dependency('threads')]],
}
