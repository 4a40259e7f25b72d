-- Queues: their counters, their settings, and their places in the lanes. Times are milliseconds.
--
-- state             hash        paused, copy_unfinished, default_delay, turn, and the editions
-- clock             hash        the time of the last write, and how far Redis's clock has been set
-- writes            hash        server -> how many of its runs of this script have written
-- blocks            hash        key -> an operator's blocks by crawl id; '' is for all
-- policies          hash        key -> what queues of that key inherit; '' is for all
-- crawls            set         crawl ids
-- crawl:CRAWL       hash        totals
-- keys:CRAWL        sorted set  its queues' keys
-- queue:CRAWL KEY   string      counters and settings
-- lanes:CRAWL       sorted set  the lanes in use, by priority
-- lane:CRAWL LANE   sorted set  queues of one priority and number of leases, by when they are ready

local call, operations = redis.call, {}
local prefix, format, operation = KEYS[1], ARGV[1], ARGV[2]
local wrote = false

local function pair(first, second)
    return #first .. ':' .. first .. second
end

local function unpair(text)
    local length, rest = string.match(text, '^(%d+):(.*)$')
    return string.sub(rest, 1, length), string.sub(rest, length + 1)
end

local function name(kind, owner)
    return prefix .. format .. ':' .. kind .. (owner and ':' .. owner or '')
end

-- All servers share one clock, or one could end the leases of another early. It is that of Redis,
-- less any jumps. A jump is noticed by comparing it with the time that the server has counted.
local STEP = 2000
local time, stored = call('TIME'), call('HMGET', name('clock'), 'skew', 'written_at')
local system_time = time[1] * 1000 + math.floor(time[2] / 1000)
local now, counted = system_time - (tonumber(stored[1]) or 0), tonumber(ARGV[3])
if counted and (ARGV[7] == 'exact' or math.abs(now - counted) > STEP) then
    now = counted
end
-- A server's count lags by the time that an answer takes. What was due at a write must stay due.
if ARGV[7] ~= 'exact' then
    now = math.max(now, tonumber(stored[2]) or 0)
end

function operations.time()
    return now
end

local function decoded(packed)
    return packed and cmsgpack.unpack(packed)
end

local function crawls(only)
    return only and {only} or call('SMEMBERS', name('crawls'))
end

local function totals(queue)
    return {
        scheduled = queue.scheduled,
        completed = queue.completed,
        queues = math.min(queue.scheduled + queue.completed, 1),
        active_queues = math.min(queue.scheduled, 1),
    }
end

local loaded, changed, defaults = {}, {}, nil

local function inherit(queue)
    if not defaults then
        defaults = decoded(call('HGET', name('policies'), '')) or {}
        defaults.delay = tonumber(call('HGET', name('state'), 'default_delay')) or defaults.delay
    end
    local own, policy = queue.row, decoded(call('HGET', name('policies'), queue.key)) or {}
    queue.delay = own.delay or policy.delay or defaults.delay or 0
    queue.limit = own.limit or policy.limit or defaults.limit or 0
    queue.priority = policy.priority or 0
    local blocks = decoded(call('HGET', name('blocks'), queue.key)) or {}
    queue.blocked_until = math.max(own.blocked_until or 0, blocks[''] or 0, blocks[queue.crawl] or 0)
end

local function load(crawl, key)
    local id = pair(crawl, key)
    if not loaded[id] then
        local stored = decoded(call('GET', name('queue', id)))
        local row = stored or {scheduled = 0, completed = 0, leased = 0, arrivals = 0, turn = 0}
        loaded[id] = {
            id = id, crawl = crawl, key = key, row = row, counted = totals(row), new = not stored,
            seen = name('seen', id), urls = name('urls', id),
            due_urls = name('ripe', id), waiting = name('waiting', id),
        }
        inherit(loaded[id])
    end
    return loaded[id]
end

local function touch(queue)
    changed[queue.id] = queue
    return queue.row
end

-- What is leased counts towards a limit, or a large hand-out would overshoot it.
local function most_leases(queue, budget)
    return queue.limit > 0 and math.min(budget, queue.limit - queue.row.completed) or budget
end

local function opens_at(queue)
    local row = queue.row
    return math.max(queue.blocked_until, row.served_at and row.served_at + queue.delay or 0)
end

local function due_of(place)
    return tonumber(string.sub(place, 1, 14))
end

local function ready_at(queue)
    local head = call('ZRANGE', queue.due_urls, 0, 0)[1] or call('ZRANGE', queue.waiting, 0, 0)[1]
    if head and queue.row.leased < most_leases(queue, math.huge) then
        return math.max(opens_at(queue), due_of(head))
    end
end

local function change_lanes(queue)
    local row, lanes = queue.row, name('lanes', queue.crawl)
    if row.lane then
        local lane = name('lane', pair(queue.crawl, row.lane))
        call('ZREM', lane, row.place)
        if call('EXISTS', lane) == 0 then call('ZREM', lanes, row.lane) end
        row.lane, row.place = nil, nil
    end
    local ready = ready_at(queue)
    if ready then
        row.lane = string.format('%d %d', queue.priority, row.leased)
        row.place = string.format('%016d', row.turn) .. queue.key
        call('ZADD', name('lane', pair(queue.crawl, row.lane)), ready, row.place)
        call('ZADD', lanes, -queue.priority, row.lane)
    end
end

local function save()
    for id, queue in pairs(changed) do
        wrote = true
        change_lanes(queue)
        local counts = totals(queue.row)
        for total, count in pairs(counts) do
            local more = count - queue.counted[total]
            if more ~= 0 then call('HINCRBY', name('crawl', queue.crawl), total, more) end
        end
        queue.counted = counts
        if queue.deleted then
            call('DEL', name('queue', id))
            call('ZREM', name('keys', queue.crawl), queue.key)
            if call('EXISTS', name('keys', queue.crawl)) == 0 then
                call('DEL', name('crawl', queue.crawl))
                call('SREM', name('crawls'), queue.crawl)
            end
        else
            call('SET', name('queue', id), cmsgpack.pack(queue.row))
            if queue.new then
                call('ZADD', name('keys', queue.crawl), 0, queue.key)
                call('SADD', name('crawls'), queue.crawl)
            end
        end
    end
    changed = {}
end

function operations.configure(given)
    local queue = load(given.crawl, given.key)
    touch(queue)[given.setting] = given.value
    inherit(queue)
end

-- A time that is past lifts the block, and a crawler's pause too.
function operations.set_operator_block(given)
    local blocks = given.crawl and decoded(call('HGET', name('blocks'), given.key)) or {}
    blocks[given.crawl or ''] = given.ends > now and given.ends or nil
    call('HDEL', name('blocks'), given.key)
    if next(blocks) then call('HSET', name('blocks'), given.key, cmsgpack.pack(blocks)) end
    for _, crawl in ipairs(crawls(given.crawl)) do
        local queue = load(crawl, given.key)
        if not queue.new then
            local row = touch(queue)
            if given.ends <= now then row.blocked_until = nil end
            inherit(queue)
        end
    end
    wrote = true
end

function operations.operator_blocks()
    local all, found = call('HGETALL', name('blocks')), {}
    for i = 1, #all, 2 do
        local before = #found
        for crawl, ends in pairs(decoded(all[i + 1])) do
            if ends > now then found[#found + 1] = {all[i], crawl, ends} end
        end
        if #found == before then call('HDEL', name('blocks'), all[i]) end
    end
    return found
end

-- These two return an edition if the queues have yet to take their new places. See `settle`.
local function unsettled(differs)
    if differs then call('HINCRBY', name('state'), 'edition', 1) end
    local editions = call('HMGET', name('state'), 'edition', 'settled')
    return editions[1] ~= editions[2] and editions[1]
end

function operations.set_default_delay(given)
    local before = tonumber(call('HGET', name('state'), 'default_delay'))
    call('HSET', name('state'), 'default_delay', given.delay)
    return unsettled(before ~= given.delay)
end

function operations.set_policies(given)
    local differs = (call('HGET', name('state'), 'policies') or '') ~= given.digest
    if differs then
        call('HSET', name('state'), 'policies', given.digest)
        call('DEL', name('policies'))
        for key, policy in pairs(given.policies) do
            call('HSET', name('policies'), key, cmsgpack.pack(policy))
            if key == '' and policy.delay then call('HDEL', name('state'), 'default_delay') end
        end
    end
    return unsettled(differs)
end

function operations.settle(given)
    for _, key in ipairs(given.keys) do
        local queue = load(given.crawl, key)
        if not queue.new then touch(queue) end
    end
end

function operations.set_state(given)
    call('HSET', name('state'), given.field, given.value)
    wrote = true
end

function operations.paused()
    return call('HGET', name('state'), 'paused') == '1'
end

function operations.copy_unfinished()
    return call('HGET', name('state'), 'copy_unfinished') == '1'
end

function operations.defaults()
    local all, policies = call('HGETALL', name('policies')), {}
    for i = 1, #all, 2 do
        policies[#policies + 1] = decoded(all[i + 1])
        policies[#policies].key = all[i]
    end
    return {policies = policies, delay = tonumber(call('HGET', name('state'), 'default_delay'))}
end

function operations.restore_queues(given)
    for _, item in ipairs(given.queues) do
        local queue = load(item.crawl, item.key)
        local row = touch(queue)
        row.delay, row.limit = item.delay, item.limit
        row.blocked_until, row.served_at = item.blocked_until, item.served_at
        inherit(queue)
    end
end

function operations.crawls()
    local found = {}
    for _, crawl in ipairs(crawls()) do
        found[#found + 1] = {crawl, tonumber(call('HGET', name('crawl', crawl), 'queues')) or 0}
    end
    return found
end

function operations.queues(given)
    local keys = name('keys', given.crawl)
    local page = call('ZRANGEBYLEX', keys, given.start, '+', 'LIMIT', 0, given.count)
    for i, key in ipairs(page) do
        local queue = load(given.crawl, key)
        local row = queue.row
        page[i] = {key, row.scheduled, row.completed, queue.delay, queue.blocked_until, row}
    end
    return page
end
