-- wrk's script. It has no hook that runs for each request, which would slow the load down.
wrk.headers["Host"] = "@host"
wrk.headers["Authorization"] = "Bearer @credential"
if not @keep_alive then
   wrk.headers["Connection"] = "close"
end

function done(summary, latency)
   local errors = summary.errors
   print(string.format(
      '{"requests":%d,"bytes":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,"failures":%d}',
      summary.requests, summary.bytes, summary.duration,
      latency:percentile(50), latency:percentile(99),
      errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
