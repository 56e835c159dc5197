-- Argo CD health for every tokenweir.io kind. It agrees with kstatus, which Flux uses.
if obj.metadata.deletionTimestamp ~= nil then
  return { status = "Progressing", message = "Being deleted; a pool stays until its pods are gone" }
end

-- Conditions of an older generation say nothing about this one.
if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the tokenweir manager" }
end

local conditions = {}
for _, condition in ipairs(obj.status.conditions or {}) do
  conditions[condition.type] = condition
end

local function holds(name)
  return conditions[name] ~= nil and conditions[name].status == "True"
end

local function verdict(status, name)
  local condition = conditions[name]
  if condition == nil then
    return { status = status, message = "Waiting for the tokenweir manager" }
  end
  return { status = status, message = condition.reason .. ": " .. (condition.message or "") }
end

if holds("Stalled") then
  return verdict("Degraded", "Stalled")
end
if holds("Reconciling") then
  return verdict("Progressing", "Reconciling")
end
if not holds("Ready") then
  return verdict("Progressing", "Ready")
end

-- What Git declares is in force. Any other answer for a brake or an outage would hold up later sync waves,
-- which may carry the cure, so those show only in the message.
if holds("Degraded") then
  return verdict("Healthy", "Degraded")
end
return verdict("Healthy", "Ready")
