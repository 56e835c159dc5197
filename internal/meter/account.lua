-- An account's stored record, and how time changes it. batch.lua follows it in one function, which runs once.
--
-- Redis keeps no record of single holds. An account knows only how much is held in total, and how much of that
-- was last renewed in each earlier second; the limiter knows its own holds, and says which second to release
-- from. What was renewed too long ago is dropped, which is all that the death of a limiter needs.

local call, pack, unpackNumbers, unpack = redis.call, struct.pack, struct.unpack, unpack

-- An account is a list. The entries from LENGTH on are its record, stored as float64s. Times are Unix milliseconds.
local KEY = 1         -- the number of its key in KEYS
local PLAN = 2        -- where the cells of the caller's meters are
local SPEC = 3        -- where the parcel describes it
local KEEP = 4        -- false until it changes; then the time until which its buckets matter
local LENGTH = 5      -- how many numbers the record has
local METERS = 6      -- the ids of the meters that have cells, as bits; an id is 6 * shape + unit
local EPOCH = 7
local EXPIRES = 8
local DAY_END = 9
local MONTH_END = 10
local SECOND = 11     -- the Unix second in which leases are now being given
local CELLS = 12
-- The cells follow in the order of the ids: used, at and size for a bucket; used and held for a counter (slots or
-- a budget). Last come the earlier leases: a second, and what each counter holds from that second.

local SLOTS, DAY, MONTH, LIFETIME = 1, 2, 3, 4
local LEASE_SECONDS = 10
local MINUTE, DAY_LENGTH = 60000, 86400000
local LONGEST = 400 * DAY_LENGTH

local now, thisSecond, microseconds

local function remembered(compute)
  return setmetatable({}, { __index = function(known, key)
    local value = compute(key)
    known[key] = value
    return value
  end })
end

-- formats[n] packs n numbers.
local formats = remembered(function(n) return '<' .. string.rep('d', n) end)

-- layouts[meters] lists the ids, cells and shapes of a set of meters, buckets first.
local layouts = remembered(function(meters)
  local ids, cells, shapes, count, buckets, cell = {}, {}, {}, 0, 0, CELLS
  local id = 0
  while meters > 0 do
    if meters % 2 == 1 then
      count, meters = count + 1, meters - 1
      ids[count], cells[count], shapes[count] = id, cell, (id - id % 6) / 6
      if id < 6 then buckets, cell = count, cell + 3 else cell = cell + 2 end
    end
    id, meters = id + 1, meters / 2
  end
  return { ids = ids, cells = cells, shapes = shapes, count = count, buckets = buckets, leases = cell }
end)

-- plans[all][some] places some meters in the cells of a record that has all.
local plans = remembered(function(all)
  local cellOf = {}
  for i, id in ipairs(layouts[all].ids) do cellOf[id] = layouts[all].cells[i] end
  return remembered(function(some)
    local layout, cells = layouts[some], {}
    for i, id in ipairs(layout.ids) do cells[i] = cellOf[id] end
    return { cells = cells, shapes = layout.shapes, count = layout.count, buckets = layout.buckets }
  end)
end)

-- earlierLeases removes the earlier leases from an account, and returns them as { second, held by id }.
local function earlierLeases(account)
  local layout, leases = layouts[account[METERS]], {}
  for at = layout.leases, LENGTH + account[LENGTH] - 1, 1 + layout.count - layout.buckets do
    local lease = { second = account[at] }
    for i = layout.buckets + 1, layout.count do lease[layout.ids[i]] = account[at + i - layout.buckets] end
    leases[#leases + 1] = lease
  end
  account[LENGTH] = layout.leases - LENGTH
  return leases
end

-- appendLease adds an earlier lease to an account, unless it holds nothing.
local function appendLease(account, lease)
  local layout, at, total = layouts[account[METERS]], LENGTH + account[LENGTH], 0
  account[at] = lease.second
  for i = layout.buckets + 1, layout.count do
    local held = lease[layout.ids[i]] or 0
    account[at + i - layout.buckets], total = held, total + held
  end
  if total > 0 then account[LENGTH] = account[LENGTH] + 1 + layout.count - layout.buckets end
end

-- findLease returns the position of the lease of an earlier second, or nil if that has ended.
local function findLease(account, second)
  local layout = layouts[account[METERS]]
  for at = layout.leases, LENGTH + account[LENGTH] - 1, 1 + layout.count - layout.buckets do
    if account[at] == second then return at end
  end
end

-- leaseCell is where the lease at a position keeps its part of a counter.
local function leaseCell(account, lease, cell)
  return lease + 1 + (cell - CELLS - 3 * layouts[account[METERS]].buckets) / 2
end

-- widen gives an account empty cells for more meters.
local function widen(account, meters)
  local leases, narrow, wide = earlierLeases(account), layouts[account[METERS]], layouts[meters]
  local before, moved = { unpack(account, 1, narrow.leases) }, plans[meters][account[METERS]].cells
  for cell = CELLS, wide.leases - 1 do account[cell] = 0 end
  for i, cell in ipairs(narrow.cells) do
    for part = 0, i <= narrow.buckets and 2 or 1 do account[moved[i] + part] = before[cell + part] end
  end
  account[METERS], account[LENGTH] = meters, wide.leases - LENGTH
  for _, lease in ipairs(leases) do appendLease(account, lease) end
end

local function holdsAnything(account)
  local layout = layouts[account[METERS]]
  for cell = CELLS + 3 * layout.buckets + 1, layout.leases - 1, 2 do
    if account[cell] > 0 then return true end
  end
  return false
end

-- ageLeases makes the account's current leases earlier ones, and releases those that have ended.
local function ageLeases(account)
  local layout, leases = layouts[account[METERS]], earlierLeases(account)
  local latest = { second = account[SECOND] }
  for i = layout.buckets + 1, layout.count do
    local id, held = layout.ids[i], layout.cells[i] + 1
    local rest = account[held]
    for _, lease in ipairs(leases) do rest = rest - lease[id] end
    latest[id], account[held] = math.max(0, rest), 0
  end
  leases[#leases + 1] = latest
  for _, lease in ipairs(leases) do
    if thisSecond - lease.second <= LEASE_SECONDS then
      appendLease(account, lease)
      for i = layout.buckets + 1, layout.count do
        local held = layout.cells[i] + 1
        account[held] = account[held] + lease[layout.ids[i]]
      end
    end
  end
end

-- startPeriod empties the budgets of a shape, and returns the first of three times that lies ahead.
local function startPeriod(account, shape, first, second, third)
  local layout, leases = layouts[account[METERS]], earlierLeases(account)
  for i, cell in ipairs(layout.cells) do
    if layout.shapes[i] == shape then
      account[cell], account[cell + 1] = 0, 0
      for _, lease in ipairs(leases) do lease[layout.ids[i]] = 0 end
    end
  end
  for _, lease in ipairs(leases) do appendLease(account, lease) end
  if first > now then return first elseif second > now then return second end
  -- The caller's clock is days behind: go on in steps of a day until it sends better times.
  while third <= now do third = third + DAY_LENGTH end
  return third
end

-- load turns a stored record, or false, into an account as it is now, with cells for the given meters.
local function load(key, spec, record, meters, calendar)
  local account = record and { key, false, spec, false, unpackNumbers(formats[#record / 8], record) }
  if not account or account[EXPIRES] <= now then
    account = { key, false, spec, false, CELLS - LENGTH, 0, 0, 0, 0, 0, thisSecond }
  end

  local plan = layouts[meters]
  if account[METERS] ~= meters then
    local all = bit.bor(account[METERS], meters)
    if all ~= account[METERS] then widen(account, all) end
    plan = plans[all][meters]
  end
  account[PLAN] = plan

  if account[SECOND] < thisSecond then
    if holdsAnything(account) then ageLeases(account) else account[LENGTH] = layouts[account[METERS]].leases - LENGTH end
    account[SECOND] = thisSecond
  end
  if account[DAY_END] <= now then
    account[DAY_END] = startPeriod(account, DAY, cmsgpack.unpack(calendar))
  end
  if account[MONTH_END] <= now then
    account[MONTH_END] = startPeriod(account, MONTH, select(4, cmsgpack.unpack(calendar)))
  end
  return account
end

local function record(account)
  local length = account[LENGTH]
  return pack(formats[length], unpack(account, LENGTH, LENGTH + length - 1))
end

-- expiry is how long an account that has just changed must live.
local function expiry(account, idleTimeout)
  local leaseEnd = now + (LEASE_SECONDS + 1) * 1000
  if idleTimeout > 0 then return (holdsAnything(account) and leaseEnd or now) + idleTimeout end

  local plan, needed = account[PLAN], account[KEEP]
  local longestShape = plan.shapes[plan.count] or SLOTS
  if longestShape == LIFETIME or needed > now + LONGEST then needed = now + LONGEST end
  if needed < leaseEnd then needed = leaseEnd end
  if longestShape >= DAY and needed < account[DAY_END] then needed = account[DAY_END] end
  if longestShape >= MONTH and needed < account[MONTH_END] then needed = account[MONTH_END] end
  -- The extra minute spares a busy account a new expiry on every change.
  return needed > account[EXPIRES] and math.ceil(needed) + MINUTE or account[EXPIRES]
end
