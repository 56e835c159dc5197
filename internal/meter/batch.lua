-- Applies a batch of parcels exactly once. A parcel is all that one limiter has to say about one tag.
--
-- KEYS  the writer's key; the accounts' keys; other keys
-- ARGV  { sequence, number of accounts' keys, number of parcels, time or 0 }; the parcels; calendars
--
-- A parcel is a row of MessagePack values (parcel.go writes it). Meters come in the order of their ids.
--   counts       accounts, charges, takes, ledger entries
--   options      1 to have the records in the reply; a restoration's key or 0, and the epoch that it restores
--   an account   key, calendar, meters, idle timeout, group's key or 0, group's size; limits; buckets' refill a minute
--   a charge     account, day's end, month's end, lease's second or 0 for this one; more used; more held
--   a take       mode, longest wait, accounts; for each of those: account, amounts
--   an entry     key, field, six counts
--
-- The reply is the sequence and the time, and then for each parcel either FAILED and a reason, or DONE, an outcome
-- for each take, and if asked for, each account's record.

local CALENDAR, METER_SET, IDLE_TIMEOUT, GROUP, GROUP_SIZE, LIMITS = 1, 2, 3, 4, 5, 5 -- counted from account[SPEC]
local FORCE, PEEK = 1, 2
local DONE, FAILED = 'D', 'F'
local ADMITTED = 'A'
local UNSURE = 'U'     -- delayed, refused or only a peek: the records before the take follow, for the caller to explain
local GROUP_FULL = 'G' -- the number of the account follows
local WRITER_SECONDS, LEDGER_SECONDS, RESTORED_SECONDS = '3600', '34646400', '2764800' -- an hour, 401 and 32 days

local unpackMessage = cmsgpack.unpack

-- The batch being applied: its arguments, where two of their lists begin, its accounts' records, and its reply so far.
local KEYS, ARGV, otherKeys, calendars, stored, reply, replyLength
-- The parcel being applied.
local words, accounts

local function say(text)
  replyLength = replyLength + 1
  reply[replyLength] = text
end

local function groupIsFull(account)
  local spec = account[SPEC]
  local group = words[spec + GROUP]
  return group > 0 and call('ZCOUNT', KEYS[otherKeys + group], now + 1, '+inf') >= words[spec + GROUP_SIZE]
end

local function enrol(account, expires)
  local group = KEYS[otherKeys + words[account[SPEC] + GROUP]]
  call('ZREMRANGEBYSCORE', group, '-inf', now)
  call('ZADD', group, expires, KEYS[account[KEY]])
  if call('PTTL', group) < expires - now then call('PEXPIRE', group, expires - now) end
end

-- touch marks an account as changed, and brings a new one to life.
local function touch(account)
  account[KEEP] = now
  if account[EPOCH] == 0 then
    account[EPOCH] = microseconds
    if words[account[SPEC] + GROUP] > 0 then enrol(account, now + MINUTE) end
  end
end

-- debit refills a bucket and takes an amount from it, or gives one back.
local function debit(account, cell, amount, perMinute)
  local used, elapsed = account[cell], now - account[cell + 1]
  if elapsed > 0 then
    used, account[cell + 1] = used - elapsed * perMinute / MINUTE, now
    if used < 0 then used = 0 end
  end
  used = used + amount
  if used <= 0 then
    account[cell] = 0
    return
  end
  local full = now + used * MINUTE / perMinute
  account[cell] = used
  if full > account[KEEP] then account[KEEP] = full end
end

local function charge(at)
  local words = words
  local account, dayEnd, monthEnd, second = accounts[words[at]], words[at + 1], words[at + 2], words[at + 3]
  local plan = account[PLAN]
  local cells, count, buckets = plan.cells, plan.count, plan.buckets
  local used, held, rates = at + 3, at + 3 + count, account[SPEC] + LIMITS + count
  if not account[KEEP] then touch(account) end

  for i = 1, buckets do
    if words[used + i] ~= 0 then debit(account, cells[i], words[used + i], words[rates + i]) end
  end

  local periodsRun = dayEnd > now and monthEnd > now
  local current = second == 0 or second == account[SECOND]
  local lease = not current and findLease(account, second)
  for i = buckets + 1, count do
    if periodsRun or not (plan.shapes[i] == DAY and dayEnd <= now or plan.shapes[i] == MONTH and monthEnd <= now) then
      local cell, more = cells[i], words[held + i]
      local total = account[cell] + words[used + i]
      account[cell] = total > 0 and total or 0
      if lease then
        local part = leaseCell(account, lease, cell)
        if more < -account[part] then more = -account[part] end
        account[part] = account[part] + more
      end
      if current or lease then
        total = account[cell + 1] + more
        account[cell + 1] = total > 0 and total or 0
      end
    end
  end
  return held + count + 1
end

-- check says whether one of an account's meters is short of the amounts after a position, and whether one delays them.
local function check(account, amounts, maxWait)
  local words, plan, limits, delays = words, account[PLAN], account[SPEC] + LIMITS, false
  local cells, count, buckets = plan.cells, plan.count, plan.buckets
  for i = 1, buckets do
    local cell, amount, size, perMinute = cells[i], words[amounts + i], words[limits + i], words[limits + count + i]
    local used, elapsed = account[cell], now - account[cell + 1]
    if used > size and size < account[cell + 2] then used = size end
    if elapsed > 0 then used = used - elapsed * perMinute / MINUTE end
    local lack = (used > 0 and used or 0) + amount - size
    if lack > 0 then
      if amount > size or lack > maxWait * perMinute / MINUTE then return true end
      delays = true
    end
  end
  for i = buckets + 1, count do
    local cell, limit = cells[i], words[limits + i]
    local used = account[cell]
    if used >= limit or used + account[cell + 1] + words[amounts + i] > limit then return true end
  end
  return false, delays
end

local function hold(account, amounts, admitted)
  local words, plan, limits = words, account[PLAN], account[SPEC] + LIMITS
  local cells, count, buckets = plan.cells, plan.count, plan.buckets
  if not account[KEEP] then touch(account) end
  for i = 1, admitted and buckets or 0 do
    local cell, size = cells[i], words[limits + i]
    -- A bucket that shrinks is at worst empty, not in debt for hours.
    if account[cell] > size and size < account[cell + 2] then account[cell] = size end
    account[cell + 2] = size
    debit(account, cell, words[amounts + i], words[limits + count + i])
  end
  for i = buckets + 1, count do
    local cell = cells[i] + 1
    account[cell] = account[cell] + words[amounts + i]
  end
end

local function take(at)
  local words, accounts = words, accounts
  local mode, maxWait, count = words[at], words[at + 1], words[at + 2]
  local after, refused, delayed, crowded = at + 3, false, false, nil
  for i = 1, count do
    local account = accounts[words[after]]
    if account[EPOCH] == 0 and groupIsFull(account) then crowded = i end
    local short, delays = check(account, after, maxWait)
    after, refused, delayed = after + 1 + account[PLAN].count, refused or short, delayed or delays
  end
  if crowded then
    say(GROUP_FULL .. string.char(crowded))
    return after
  end

  local unsure = refused or delayed or mode == PEEK
  say(unsure and UNSURE or ADMITTED)
  at = at + 3
  while at < after do
    local account = accounts[words[at]]
    if unsure then say(record(account)) end
    if mode == FORCE or not (refused or mode == PEEK) then hold(account, at, not refused) end
    at = at + 1 + account[PLAN].count
  end
  return after
end

local function save(account)
  local before, spec = account[EXPIRES], account[SPEC]
  local expires = expiry(account, words[spec + IDLE_TIMEOUT])
  account[EXPIRES] = expires
  local packed = record(account)
  if expires == before then
    call('SET', KEYS[account[KEY]], packed, 'KEEPTTL')
  else
    call('SET', KEYS[account[KEY]], packed, 'PX', expires - now)
    if words[spec + GROUP] > 0 then enrol(account, expires) end
  end
  return packed
end

local function addToLedger(at)
  local words = words
  local key, field = KEYS[otherKeys + words[at]], words[at + 1]
  local before = call('HGET', key, field)
  local a, b, c, d, e, f = 0, 0, 0, 0, 0, 0
  if before then a, b, c, d, e, f = unpackNumbers('<dddddd', before) end
  call('HSET', key, field, pack('<ddddddd', a + words[at + 2], b + words[at + 3], c + words[at + 4],
    d + words[at + 5], e + words[at + 6], f + words[at + 7], now))
  if not before then call('EXPIRE', key, LEDGER_SECONDS) end
  return at + 8
end

local function apply(parcel)
  words, accounts = { unpackMessage(parcel) }, { false }
  local words, accounts, at = words, accounts, 8
  local accountCount, charges, takes, entries, wantsRecords, restoration, lostEpoch = unpack(words, 1, 7)
  say(DONE)
  for i = 1, accountCount do
    local key = 1 + words[at]
    local account = load(key, at, stored[key], words[at + METER_SET], ARGV[calendars + words[at + CALENDAR]])
    accounts[i], at = account, at + LIMITS + account[PLAN].count + account[PLAN].buckets + 1
  end
  if restoration > 0 and (accounts[1][EPOCH] == lostEpoch and lostEpoch ~= 0
      or not call('SET', KEYS[otherKeys + restoration], '', 'NX', 'EX', RESTORED_SECONDS)) then
    charges = 0 -- a restoration has nothing else
  end
  for _ = 1, charges do at = charge(at) end
  for _ = 1, takes do at = take(at) end
  for i = 1, accountCount do
    local saved = accounts[i][KEEP] and save(accounts[i])
    if wantsRecords == 1 then say(saved or record(accounts[i])) end
  end
  for _ = 1, entries do at = addToLedger(at) end
end

-- forbiddenCommand finds a command that the user lacks. Writes before an error stay, so that must show before the first.
local function forbiddenCommand(key)
  for _, command in ipairs({ { 'SET', key, '' }, { 'HGET', key, '' }, { 'HSET', key, '', '' }, { 'EXPIRE', key, '1' },
    { 'PEXPIRE', key, '1' }, { 'PTTL', key }, { 'ZADD', key, '1', '' }, { 'ZCOUNT', key, '1', '1' },
    { 'ZREMRANGEBYSCORE', key, '1', '1' } }) do
    if not redis.acl_check_cmd(unpack(command)) then return command[1] end
  end
end

return function(keys, arguments)
  local sequence, accountKeys, parcels, fixedTime = unpackMessage(arguments[1])
  KEYS, ARGV, otherKeys, calendars = keys, arguments, 1 + accountKeys, 1 + parcels
  stored = call('MGET', unpack(keys, 1, otherKeys))

  -- The writer's key holds its last reply, which answers a batch that is sent again and fences off older ones.
  local last = stored[1]
  if last then
    local lastSequence = unpackNumbers('<d', last)
    if lastSequence == sequence then return last end
    if lastSequence > sequence then return redis.error_reply('ERR a later batch has been applied') end
  else
    local command = forbiddenCommand(keys[1])
    if command then return redis.error_reply('NOPERM the Redis user may not run ' .. command) end
  end

  local time = call('TIME')
  microseconds = time[1] * 1000000 + time[2]
  now = fixedTime > 0 and fixedTime or (microseconds - microseconds % 1000) / 1000
  thisSecond = (now - now % 1000) / 1000

  reply, replyLength = { pack('<dd', sequence, now), false, false, false }, 1
  for i = 1, parcels do
    -- One tag's damaged key must not fail the others.
    local before = replyLength
    local ok, failure = pcall(apply, arguments[1 + i])
    if not ok then
      local reason = string.sub(type(failure) == 'table' and failure.err or tostring(failure), 1, 255)
      replyLength = before
      say(FAILED .. string.char(#reason) .. reason)
    end
  end
  local answer = table.concat(reply, '', 1, replyLength)
  call('SET', keys[1], answer, 'EX', WRITER_SECONDS)
  return answer
end
