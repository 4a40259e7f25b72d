-- A queue's URLs. A place is a due date, an arrival number and the URL, so places sort in order.
--
-- seen:CRAWL KEY     sorted set  every URL, by when it was first seen
-- urls:CRAWL KEY     hash        scheduled URL -> due date, priority, metadata and so on
-- ripe:CRAWL KEY     sorted set  places of URLs that are due, by priority
-- waiting:CRAWL KEY  sorted set  places of those that were not due when last looked at
-- leases:CRAWL       sorted set  leased URLs, which have no place, by the end of the lease
-- holders:CRAWL      hash        leased URL -> who has it, if they gave a name

local function place_of(url, entry)
    return string.format('%014d%014d', entry.due, entry.arrival) .. url
end

local function url_of(place)
    return string.sub(place, 29)
end

local function entry_of(queue, url)
    return decoded(call('HGET', queue.urls, url))
end

local function line_up(queue, url, entry)
    if entry.due <= now then
        call('ZADD', queue.due_urls, -(entry.priority or 0), place_of(url, entry))
    else
        call('ZADD', queue.waiting, 0, place_of(url, entry))
    end
end

-- Returns false if the URL is leased, and so was not in line.
local function step_out(queue, url, entry)
    local place = place_of(url, entry)
    return call('ZREM', queue.due_urls, place) + call('ZREM', queue.waiting, place) > 0
end

local function schedule(queue, url, entry)
    local row = touch(queue)
    entry.arrival = entry.arrival or row.arrivals + 1
    row.scheduled, row.arrivals = row.scheduled + 1, math.max(row.arrivals, entry.arrival)
    call('HSET', queue.urls, url, cmsgpack.pack(entry))
    line_up(queue, url, entry)
end

-- Leaves a URL that has been seen neither scheduled nor completed.
local function uncount(queue, url)
    local row, entry = touch(queue), entry_of(queue, url)
    if not entry then
        row.completed = row.completed - 1
        return
    end
    if not step_out(queue, url, entry) then
        row.leased = row.leased - call('ZREM', name('leases', queue.crawl), pair(queue.key, url))
        call('HDEL', name('holders', queue.crawl), pair(queue.key, url))
    end
    call('HDEL', queue.urls, url)
    row.scheduled = row.scheduled - 1
end

local function raise_priority(queue, given)
    local entry = entry_of(queue, given.url)
    if not entry or given.priority < (entry.priority or 0) then return end
    entry.priority, entry.assigned = given.priority, true
    call('HSET', queue.urls, given.url, cmsgpack.pack(entry))
    if step_out(queue, given.url, entry) then line_up(queue, given.url, entry) end
    touch(queue)
end

local function described(queue, url, created)
    local entry = entry_of(queue, url) or {}
    return {
        url = url, key = queue.key, crawl = queue.crawl, created = tonumber(created),
        due = entry.due, arrival = entry.arrival, metadata = entry.metadata,
        priority = entry.assigned and entry.priority or nil,
    }
end

function operations.seen(given)
    local seen = {}
    for i, item in ipairs(given.urls) do
        seen[i] = call('ZSCORE', name('seen', pair(item.crawl, item.key)), item.url) ~= false
    end
    return seen
end

function operations.discover(given)
    local new = {}
    for i, item in ipairs(given.urls) do
        local queue = load(item.crawl, item.key)
        new[i] = call('ZADD', queue.seen, 'NX', now, item.url) == 1
        if new[i] then
            schedule(queue, item.url, {due = now, priority = item.priority, metadata = item.metadata})
        elseif item.priority then
            raise_priority(queue, item)
        end
    end
    return new
end

function operations.update(given)
    for _, item in ipairs(given.urls) do
        local queue = load(item.crawl, item.key)
        if call('ZADD', queue.seen, 'NX', now, item.url) == 0 then uncount(queue, item.url) end
        if item.due then
            local entry = {due = item.due, priority = item.priority, metadata = item.metadata}
            schedule(queue, item.url, entry)
        else
            touch(queue).completed = queue.row.completed + 1
        end
    end
end

function operations.restore_urls(given)
    for _, item in ipairs(given.urls) do
        local queue = load(item.crawl, item.key)
        local is_new = call('ZADD', queue.seen, 'NX', item.created or 0, item.url) == 1
        if is_new and item.due then
            schedule(queue, item.url, {
                due = item.due, arrival = item.arrival or 0,
                priority = item.priority, metadata = item.metadata,
            })
        elseif is_new then
            touch(queue).completed = queue.row.completed + 1
        end
    end
end

-- It does `count` URLs at most, so that other servers get their turn.
function operations.purge(given)
    local queue = load(given.crawl, given.key)
    local before = given.before and string.format('(%d', given.before) or '+inf'
    local urls = call('ZRANGEBYSCORE', queue.seen, '-inf', before, 'LIMIT', 0, given.count)
    for _, url in ipairs(urls) do
        call('ZREM', queue.seen, url)
        uncount(queue, url)
    end
    if not given.before and #urls < given.count then
        touch(queue)
        queue.deleted = true
    end
    return #urls
end

function operations.lookup(given)
    local queue = load(given.crawl, given.key)
    local created = call('ZSCORE', queue.seen, given.url)
    return {created and described(queue, given.url, created) or nil}
end

function operations.urls(given)
    local queue, start, page = load(given.crawl, given.key), 0, {}
    if given.after then
        local rank = call('ZRANK', queue.seen, given.after)
        -- If that URL has been purged, so have all before it.
        start = rank and rank + 1 or 0
    end
    local found = call('ZRANGE', queue.seen, start, start + given.count - 1, 'WITHSCORES')
    for i = 1, #found, 2 do page[#page + 1] = described(queue, found[i], found[i + 1]) end
    return page
end
