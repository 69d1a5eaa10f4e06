-- Asks for ten ids that were never asked for before, in each request. No shop has an odd id.
dofile(debug.getinfo(1, "S").source:match("@(.*/)") .. "bodies.lua")

local start, serial

function init(args)
  start, serial = args[1], 0
end

function request()
  local ids = {}
  for n = 1, 10 do
    serial = serial + 1
    ids[n] = string.format('"%s%09d1"', start, serial)
  end
  local body = '{"query": "query($i: [ID!]!) { shops(ids: $i) { name } }", "variables": {"i": ['
    .. table.concat(ids, ",") .. "]}}"
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
end
